package charter

import "consilium/aggregate/codec"

// leanDensity is the default of the codecs without ballots. It sends a fiftieth of the default model's bytes.
const leanDensity = 0.08

func (s *Settings) codecKey() Setting {
	field := &s.Exchange.Codec
	return Setting{
		Key: "exchange.codec", Value: field.String(), Takes: "one of: ballots, lowrank, random",
		Meaning: "how an update is cut down; lowrank keeps most for its bytes, and random is a control. With either, exchange.density is 0.08 unless set",
		parse:   func(text string) error { return field.UnmarshalText([]byte(text)) },
		valid:   func() bool { return *field <= codec.Random },
	}
}

func (s *Settings) suitCodec(chosen map[string]bool) {
	unless(chosen["exchange.density"] || s.Exchange.Codec == codec.Ballots, &s.Exchange.Density, leanDensity)
}
