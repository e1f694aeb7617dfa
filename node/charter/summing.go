package charter

import (
	"cmp"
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

// Summing declares exchange.summing, whose blank depends on the members.
var Summing = Choice("exchange.summing", "", []string{atEverySite, InSlices},
	fmt.Sprintf("whether a site takes every update whole, or sums one slice of them for all; auto gives slices to %d founders or more", slicesFrom)).
	Or(bySize).Taking("one of: auto, whole, slices")

func (c *Charter) chooseSumming() {
	if c.Exchange.Summing == "" && len(c.Members) >= slicesFrom {
		c.Exchange.Summing = InSlices
	}
}

// Settled is the charter's settings, with what a blank exchange.summing has come to mean.
func (c *Charter) Settled() *Settings {
	settled := c.Settings
	settled.Exchange.Summing = cmp.Or(settled.Exchange.Summing, atEverySite)
	return &settled
}

// amend applies the setting of a motion.
func (c *Charter) amend(keys []Setting, assignment string) error {
	key, err := c.Set(keys, assignment)
	if err == nil && key.Key == Summing.Key && key.Value == bySize {
		return fmt.Errorf("%s=%s is for a new charter; give it %s or %s", key.Key, bySize, atEverySite, InSlices)
	}
	return err
}
