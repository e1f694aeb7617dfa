package kernel

// Every arm64 CPU has NEON.
func accelerated() []*isa {
	return []*isa{{name: "neon", tiles: neonTiles, formulas: []formulaSet{neonFormulas}}}
}
