package aggregate

import (
	"slices"
	"testing"
)

func TestAnExactSumDiffersFromAnEarlierStudysAtNoSiteOrAtEnough(t *testing.T) {
	// Each site has the same patients as in that sum (s), has others (o), was not in it (-), or is gone (x).
	for sites, exact := range map[string]bool{
		"----": true, "ssss": true, "oooo": true, "sooo": true, "ss---": true,
		"ssso": false, "ssoo": false, "sss-": false, "sssx": false, "sssox": false, "sso-x": false,
	} {
		t.Run(sites, func(t *testing.T) {
			w := newWorld(t, len(sites), 1)
			earlier, cohort := EarlierSum{Study: [8]byte{1}}, 0
			for _, was := range sites {
				if was != '-' {
					earlier.Sites++
				}
			}
			for i, s := range w.sites {
				if earlier.Same = sites[i] == 's'; sites[i] == 'x' {
					s.identity.Weight = 0
					continue
				}
				if cohort++; sites[i] != '-' {
					s.identity.HeldOut.Earlier = []EarlierSum{earlier}
				}
			}
			w.wantClosings([]bool{exact}, cohort)
			first := w.sites[0]
			if roster := ExactRoster(first.disk.head, first.chain().Entries); exact && len(roster) != cohort || !exact && roster != nil {
				t.Errorf("the exact sum is said to be over %v", roster)
			}
		})
	}
}

func TestRowsOfEarlierStudiesCountAsPublished(t *testing.T) {
	for published, want := range map[int][]string{0: {"site-0"}, 2: nil} {
		w := publishingWorld(t, "yynn")
		w.sites[published].identity.HeldOut.Published = true
		w.runUntil(done)
		if got, _ := w.sites[0].spoken(); !slices.Equal(got, want) {
			t.Errorf("after a row of site %d, %v published, and not %v", published, got, want)
		}
	}
}
