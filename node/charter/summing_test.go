package charter_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"consilium/aggregate"
	"consilium/node/charter"
	"consilium/node/task/tasks"
)

const slicesFrom = 10

func founders(count int) (members []charter.Member) {
	for i := range count {
		seed := sha256.Sum256([]byte{byte(i)})
		signing := aggregate.Key(ed25519.NewKeyFromSeed(seed[:]).Public().(ed25519.PublicKey))
		members = append(members, charter.MemberOf(aggregate.Member{Name: fmt.Sprint("site-", i), Signing: signing, Sealing: seed}, nil))
	}
	return members
}

func summingOf(c *charter.Charter) string {
	keys := tasks.Keys(c.Settled())
	return keys[slices.IndexFunc(keys, func(key charter.Setting) bool { return key.Key == "exchange.summing" })].Value
}

func TestNewCharterSumsInSlicesIfItIsLarge(t *testing.T) {
	for _, test := range []struct {
		members     int
		asked, want string
	}{
		{slicesFrom - 1, "auto", "whole"}, {slicesFrom, "auto", "slices"}, {3, "slices", "slices"}, {50, "whole", "whole"},
	} {
		settings := tasks.Defaults()
		if _, err := tasks.Set(&settings, "exchange.summing="+test.asked); err != nil {
			t.Fatal(err)
		}
		c, err := tasks.NewCharter(settings, []string{"a", "b"}, founders(test.members))
		if err != nil || summingOf(c) != test.want {
			t.Errorf("%+v: got %s and %v", test, summingOf(c), err)
		}
	}
}

func TestLargeCharterWithoutTheKeyTakesUpdatesWhole(t *testing.T) {
	c, err := tasks.NewCharter(tasks.Defaults(), []string{"a", "b"}, founders(slicesFrom))
	if err != nil {
		t.Fatal(err)
	}
	c.Exchange.Summing = ""
	path := filepath.Join(t.TempDir(), "charter.toml")
	if err := c.Write(path); err != nil {
		t.Fatal(err)
	}
	if again, err := tasks.ReadCharter(path); err != nil || again.Hash() != c.Hash() || summingOf(again) != "whole" {
		t.Errorf("got %+v and %v", again, err)
	}
}

func TestMotionMustNameAWayOfSumming(t *testing.T) {
	c := mustRead(t, sample(t, "charter-1.toml"))
	set := func(value string) (*charter.Charter, error) {
		return tasks.Amend(c, aggregate.Motion{Kind: aggregate.Set, Setting: "exchange.summing=" + value})
	}
	if after, err := set("slices"); err != nil || summingOf(after) != "slices" {
		t.Errorf("got %+v and %v", after, err)
	}
	for value, want := range map[string]string{"auto": "give it whole or slices", "": "one of", "groups": "one of"} {
		if _, err := set(value); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", value, err, want)
		}
	}
}

func TestUpdatesReceived(t *testing.T) {
	for _, c := range []struct {
		members, founders int
		summing           string
		participation     float64
		want              int
	}{
		{founders: 4, want: 3},
		{founders: 9, participation: 0.5, want: 5},
		{founders: slicesFrom, want: 3},
		{founders: slicesFrom, summing: "whole", want: 9},
		{members: 12, founders: 1, want: 11}, // it has grown since it was founded
		{members: 12, founders: 1, summing: charter.InSlices, want: 3},
	} {
		rules := charter.Charter{Members: founders(c.members)}
		rules.Exchange.Summing, rules.Exchange.Participation = c.summing, c.participation
		if got := rules.UpdatesReceived(c.founders); got != c.want {
			t.Errorf("%+v: %d", c, got)
		}
	}
}
