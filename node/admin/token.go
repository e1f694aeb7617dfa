package admin

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"
)

// A role may do all that the roles before it may.
type role int

const (
	anyone role = iota
	monitor
	viewer
	administrator
)

// tokens holds each role's.
type tokens map[role]string

func (t tokens) roleOf(authorization string) role {
	for role, token := range t {
		if subtle.ConstantTimeCompare([]byte(authorization), []byte("Bearer "+token)) == 1 {
			return role
		}
	}
	return anyone
}

// viewed are the routes that give what the dashboard shows, and change nothing.
var viewed = []string{
	"GET /{$}", "GET /dashboard/live", "GET /dashboard/evidence", "POST /dashboard/explain", "GET /dashboard/report", "GET /dashboard/model",
	"GET /v1/status", "GET /v1/peers", "GET /v1/history", "GET /v1/checkpoints", "GET /v1/motions", "GET /v1/studies", "GET /v1/card", "GET /v1/evidence", "POST /v1/explain",
}

// roleFor is the least role that may use a route. One that is not listed is the administrator's.
func roleFor(pattern string) role {
	switch {
	case pattern == "GET /healthz":
		return anyone
	case pattern == "GET /metrics":
		return monitor
	case slices.Contains(viewed, pattern):
		return viewer
	}
	return administrator
}

// unnamed is a site as all but its administrator see it. Files are often named after patients, and a trainer may print those names.
type unnamed struct{ Site }

func (u unnamed) Status(ctx context.Context) (Status, error) {
	status, err := u.Site.Status(ctx)
	if status.Trainer != nil {
		status.Trainer = new(*status.Trainer)
		status.Trainer.LastLines = []string{}
	}
	return status, err
}

func (u unnamed) Evidence(ctx context.Context) ([]Probed, error) {
	evidence, err := u.Site.Evidence(ctx)
	evidence = slices.Clone(evidence)
	for i := range evidence {
		evidence[i].Name = fmt.Sprintf("Image %d", i+1)
	}
	return evidence, err
}

// shortestToken is 128 bits in base 32, as rand.Text makes.
const shortestToken = 26

// lastingToken makes the file only if there is none, so that a copy of it, or a right to read it, stays good.
func lastingToken(path string) (string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte(rand.Text())
		err = maybe.WriteFile(path, text, 0o600)
	}
	token := strings.TrimSpace(string(text))
	if err == nil && len(token) < shortestToken {
		err = fmt.Errorf("%s holds no token of %d characters or more; delete it, and the node makes a new one", path, shortestToken)
	}
	return token, err
}
