package charter_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"consilium/aggregate/codec"
	"consilium/node/task/tasks"
)

func TestCodecIsReadAndWrittenByName(t *testing.T) {
	with := func(line string) string {
		return strings.Replace(sample(t, "charter-1.toml"), "[exchange]", "[exchange]\n"+line, 1)
	}
	if got := fmt.Sprintf("%x", mustRead(t, with("codec = 'ballots'")).Hash()); got != pinned {
		t.Errorf("naming the default changed the hash to %s", got)
	}
	c, path := mustRead(t, with("codec = 'lowrank'")), filepath.Join(t.TempDir(), "charter.toml")
	if err := c.Write(path); err != nil {
		t.Fatal(err)
	}
	if again, err := tasks.ReadCharter(path); err != nil || again.Exchange.Codec != codec.LowRank || again.Hash() != c.Hash() {
		t.Errorf("it came back as %+v, with %v", again, err)
	}
	for _, line := range []string{"codec = 'svd'", "codec = ''", "codec = 7"} {
		if _, err := read(t, with(line)); err == nil || !strings.Contains(err.Error(), "ballots, lowrank, random") {
			t.Errorf("%s gave %v", line, err)
		}
	}
}

func TestCodecSetsTheDensityUnlessThatIsChosen(t *testing.T) {
	for assignments, want := range map[string]float64{
		"exchange.codec=ballots":                      tasks.Defaults().Exchange.Density,
		"exchange.codec=lowrank":                      0.08,
		"exchange.codec=lowrank exchange.density=0.5": 0.5,
		"exchange.codec=lowrank privacy.epsilon=2":    0.08,
		"exchange.codec=random model.name=external":   0.08,
	} {
		s := tasks.Defaults()
		if _, err := tasks.Configure(&s, strings.Fields(assignments)...); err != nil || s.Exchange.Density != want {
			t.Errorf("%s gives the density %v and %v, want %v", assignments, s.Exchange.Density, err, want)
		}
	}
}
