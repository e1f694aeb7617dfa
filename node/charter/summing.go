package charter

import (
	"cmp"
	"fmt"

	"consilium/aggregate"
)

// InSlices is the value of exchange.summing at which each site sums one slice of the updates for all.
const InSlices = "slices"

const (
	atEverySite = "whole"
	// bySize is held as the empty string, which New settles. In a charter, that means atEverySite.
	bySize = "auto"
	// slicesFrom is the fewest founders that get slices unasked.
	slicesFrom = 10
	// slicedUpdates is about what a site receives in a round with slices, however many sites there are.
	slicedUpdates = 3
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

// UpdatesReceived is about how many updates reach a site in a round. A charter with no members yet is taken to have so many founders.
func (c *Charter) UpdatesReceived(founders int) int {
	members := cmp.Or(len(c.Members), founders)
	whole := min(members-1, aggregate.CohortSize(cmp.Or(c.Exchange.Participation, 1), members))
	if c.Exchange.Summing == InSlices || c.Exchange.Summing == "" && len(c.Members) == 0 && founders >= slicesFrom {
		return min(whole, slicedUpdates)
	}
	return whole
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
