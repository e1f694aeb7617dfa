package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"consilium/node/admin"
	"consilium/node/charter"
	"consilium/node/internal/agenda"
	"consilium/node/internal/home"
)

// Part is what a site brings to a study.
type Part = home.Part

// newsPatience is how long a proposal that was just made may take to arrive.
const newsPatience = 5 * time.Second

// IsRunning reports whether a node answers for a home.
func IsRunning(ctx context.Context, dir string) bool { return home.IsRunning(ctx, dir) }

// Proposed returns the charter of the study with a name, whether or not that has begun.
func Proposed(ctx context.Context, dir, name string) (*charter.Charter, error) {
	for end := time.Now().Add(newsPatience); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		c, err := home.Proposed(dir, name)
		if c != nil || err != nil {
			return c, err
		}
		if time.Until(end) < newsPatience/2 && !home.IsRunning(ctx, dir) { // it may be starting
			return nil, fmt.Errorf("this site has heard of no study named %.80q, and its node is not running; start it with 'consilium run', and see 'consilium study list'", name)
		}
		if time.Now().After(end) {
			return nil, fmt.Errorf("this site has heard of no study named %.80q; 'consilium study list' shows those that it has, and 'consilium peers' whom it hears", name)
		}
	}
	return nil, ctx.Err()
}

// Propose puts a charter to the members under a name, and accepts it. The files are its weights.
func Propose(ctx context.Context, dir, name, about string, c *charter.Charter, part Part, files ...string) (admin.Answered, error) {
	h, err := home.ReadJoined(dir)
	if err != nil {
		return admin.Answered{}, err
	}
	proposed := *c
	proposed.Proposal = &charter.Proposal{Name: name, About: about, By: h.Self.Name, Time: time.Now().UnixMilli(), Consortium: h.Joined.Consortium()}
	e, err := agenda.NewEntry(&proposed)
	if err != nil {
		return admin.Answered{}, err
	}
	return accept(ctx, h, e.Charter, part, admin.Answer{Proposal: string(e.Text), Accept: true}, files)
}

// Accept consents to a study, once the site's part in it has been tried.
func Accept(ctx context.Context, dir string, c *charter.Charter, part Part) (admin.Answered, error) {
	h, err := home.ReadJoined(dir)
	if err != nil {
		return admin.Answered{}, err
	}
	return accept(ctx, h, c, part, admin.Answer{Study: c.Hash(), Accept: true}, nil)
}

func accept(ctx context.Context, h *home.Home, c *charter.Charter, part Part, a admin.Answer, files []string) (admin.Answered, error) {
	if err := h.Draft(c, part, files...); err != nil {
		return admin.Answered{}, err
	}
	defer h.DropDraft(c)
	return answer(ctx, h.Dir, a)
}

// Decline ends a proposal for all members.
func Decline(ctx context.Context, dir string, c *charter.Charter) (admin.Answered, error) {
	if c.Proposal == nil {
		return admin.Answered{}, errors.New("this site accepted that study by joining; to leave it, set data = '' in site.toml, remove any [trainer] there, and start the node again")
	}
	return answer(ctx, dir, admin.Answer{Study: c.Hash()})
}

func answer(ctx context.Context, dir string, a admin.Answer) (admin.Answered, error) {
	site, err := Connect(ctx, Place{Dir: dir})
	if err != nil {
		return admin.Answered{}, err
	}
	answered, err := site.Answer(ctx, a)
	return answered, errors.Join(err, site.Close())
}

// TrainersModel keeps the model that a site's trainer starts with, for a study to start from.
func TrainersModel(ctx context.Context, dir string, part Part) (charter.TrainersModel, error) {
	h, err := home.ReadJoined(dir)
	if err != nil {
		return charter.TrainersModel{}, err
	}
	return h.KeepTrainersModel(ctx, part)
}
