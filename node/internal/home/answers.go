package home

import (
	"errors"
	"fmt"
	"io/fs"

	"consilium/aggregate"
	"consilium/node/internal/tomlfile"
	"consilium/node/task/score"
)

// answers are the scores that a site has put into an exact sum, by held-out set and weights. Asked of those weights
// again, it starts from these and not from its images. After a reload, any count that had been zero would show a new patient.
type answers struct {
	Format int                         `toml:"format" comment:"The scores that this site has given exactly. Do not edit or share it."`
	Exact  map[string]aggregate.Scores `toml:"exact"`
	// Patients are those of the exact sum. The rest is noted when the next study begins.
	Patients  *Patients `toml:"patients"`
	Sites     int       `toml:"sites,omitempty"`
	Published bool      `toml:"published,omitempty"`
}

func (h *Home) readAnswers() (answers, error) {
	kept := answers{Format: homeFormat, Exact: map[string]aggregate.Scores{}}
	if err := tomlfile.Read(h.Path(answersFile), "record of scores", homeFormat, &kept); !errors.Is(err, fs.ErrNotExist) {
		return kept, err
	}
	return kept, nil
}

func (h *Home) writeAnswers(kept answers) error {
	if err := tomlfile.Replace(h.Path(answersFile), kept); err != nil {
		return fmt.Errorf("keeping the closing scores: %w; check that the disk has room", err)
	}
	return nil
}

// FirstAnswer returns the site's exact answer about something, if it has given one, and otherwise e. It keeps an e that is exact.
func (h *Home) FirstAnswer(about string, e score.Evaluation, precision aggregate.Precision) (score.Evaluation, error) {
	kept, err := h.readAnswers()
	if err != nil {
		return e, err
	}
	if precision != aggregate.Exact {
		if given, ok := kept.Exact[about]; ok && len(given.Counts) == len(e.Tally.Counts) && len(given.Sums) == len(e.Lanes().Sums) {
			first := score.FromLanes(given)
			first.Local = e.Local
			return *first, nil
		}
		return e, nil
	}
	kept.Exact[about] = e.Lanes()
	return e, h.writeAnswers(kept)
}
