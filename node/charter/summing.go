package charter

import (
	"cmp"
	"errors"
	"fmt"
)

// InSlices is the value of exchange.summing at which each site sums one slice of the updates for all.
const InSlices = "slices"

const (
	atEverySite = "whole"
	// bySize is held as the empty string, which New settles. In a charter, that means atEverySite.
	bySize = "auto"
	// slicesFrom is the fewest founders that get slices unasked.
	slicesFrom = 10
)

func (s *Settings) summingKey() Setting {
	field := &s.Exchange.Summing
	key := choice("exchange.summing", new(cmp.Or(*field, bySize)), []string{bySize, atEverySite, InSlices},
		fmt.Sprintf("whether a site takes every update whole, or sums one slice of them for all; auto gives slices to %d founders or more", slicesFrom))
	key.valid = func() bool { return *field == "" || *field == atEverySite || *field == InSlices }
	key.parse = func(text string) error {
		switch *field = text; text {
		case "":
			return errors.New("no value")
		case bySize:
			*field = ""
		}
		return nil
	}
	return key
}

func (c *Charter) chooseSumming() {
	if c.Exchange.Summing == "" && len(c.Members) >= slicesFrom {
		c.Exchange.Summing = InSlices
	}
}

// Keys lists every key, with its value in this charter.
func (c *Charter) Keys() []Setting {
	settled := c.Settings
	settled.Exchange.Summing = cmp.Or(settled.Exchange.Summing, atEverySite)
	return settled.Keys()
}

// amend applies the setting of a motion.
func (c *Charter) amend(assignment string) error {
	key, err := c.Set(assignment)
	if err == nil && key.Key == c.summingKey().Key && key.Value == bySize {
		return fmt.Errorf("%s=%s is for a new charter; give it %s or %s", key.Key, bySize, atEverySite, InSlices)
	}
	return err
}
