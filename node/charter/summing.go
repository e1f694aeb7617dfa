package charter

import "cmp"

// InSlices is the value of exchange.summing at which each site sums one slice of the updates for all.
const InSlices = "slices"

// atEverySite is held as the empty string, so that a charter which asks for it has the hash of one without the key.
const atEverySite = "whole"

func (s *Settings) summingKey() Setting {
	field := &s.Exchange.Summing
	key := choice("exchange.summing", new(cmp.Or(*field, atEverySite)), []string{atEverySite, InSlices},
		"whether each site takes every update whole, or sums a slice for all, which keeps its traffic level as the federation grows")
	key.valid = func() bool { return *field == "" || *field == InSlices }
	key.parse = func(text string) error {
		if *field = text; text == atEverySite {
			*field = ""
		}
		return nil
	}
	return key
}
