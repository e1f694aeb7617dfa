package external

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/kballard/go-shellquote"
)

// DefaultPatience is how long a trainer may be silent before it counts as hung.
const DefaultPatience = 10 * time.Minute

// A Program is a site's trainer, and what it is told of the site. It is the site's own setting.
type Program struct {
	// Command is the program and its arguments. No shell reads it.
	Command []string
	Dir     string
	// Env is added to the node's environment.
	Env []string
	// Patience is DefaultPatience if zero.
	Patience time.Duration

	Site string
	// Data is a path that only the trainer reads.
	Data string
	// Where several sites were given the same data, this one is to use part Share, from 0, of Shares.
	Share, Shares int
	Seed          int64
}

// SplitCommand splits a line into words at its spaces, and heeds quotes and backslashes. It expands nothing.
func SplitCommand(line string) ([]string, error) {
	words, err := shellquote.Split(line)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the trainer's command cannot be split into words (%w); close its quotes", err)
	case len(words) == 0:
		return nil, errors.New(`the trainer's command is empty; give one, as in --trainer "python train.py"`)
	}
	return words, nil
}

func (p Program) patience() time.Duration { return cmp.Or(p.Patience, DefaultPatience) }

func (p Program) hello() map[string]any {
	return map[string]any{"protocol": protocol, "site": p.Site, "data": p.Data, "share": p.Share, "shares": max(1, p.Shares), "seed": p.Seed}
}
