package query

import (
	"fmt"
	"math"
	"strings"
)

// ranksFindings is informedness for a multi-label model: how far its mean AUC has come from one half towards 1, and whether that is sure.
func (s *heldOut) ranksFindings() (share float64, sure bool) {
	return 2*s.AUC - 1, s.AUC-0.5 > 2*math.Sqrt(s.AUCVariance())
}

// uselessAtFindings is useless for a multi-label model.
func (s *heldOut) uselessAtFindings() string {
	switch share, sure := s.ranksFindings(); {
	case s.Ranked() == 0 && s.Noise > 0:
		return fmt.Sprintf("is unscored, as the noise on the counts hides the few %s images that have each finding", s.split)
	case s.Ranked() == 0:
		return fmt.Sprintf("is unscored, as no finding is both present and absent among the %s images", s.split)
	case !sure && share <= 0.5:
		return fmt.Sprintf("is no better than chance, as far as %d %s %s can show: the mean AUC of its findings is %.3f", s.Count, s.split, s.unit, s.AUC)
	}
	return ""
}

// unscoredFindings is blindSpots for a multi-label model.
func (s *heldOut) unscoredFindings() []string {
	var names []string
	for _, class := range s.Classes {
		if class.AUC == nil {
			names = append(names, fmt.Sprintf("%q", class.Name))
		}
	}
	if names == nil || s.Ranked() == 0 {
		return nil
	}
	return []string{fmt.Sprintf("Too few %s images have or lack %s for an AUC. The mean leaves such a finding out, and says nothing of it.", s.split, strings.Join(names, " or "))}
}
