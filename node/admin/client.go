package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"consilium/node/charter"
)

// dialPatience bounds the first answer, which a frozen node would never give.
const dialPatience = 5 * time.Second

type client struct {
	endpoint
	study string
	http  http.Client
}

// Dial reaches the node that wrote endpointFile, and checks that it answers. With no study named, it asks of the newest.
func Dial(ctx context.Context, endpointFile, study string) (Site, error) {
	c := &client{study: study, http: http.Client{Transport: &http.Transport{}}} // with no proxy
	file, err := os.ReadFile(endpointFile)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(json.Unmarshal(file, &c.endpoint), CheckAddress(c.Address)); err != nil {
		return nil, fmt.Errorf("%s: %w", endpointFile, err)
	}
	if c.Format != endpointFormat {
		return nil, fmt.Errorf("%s has format %d, so the node is of another release; restart it with this one", endpointFile, c.Format)
	}
	ctx, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	if _, err := c.Motions(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *client) do(ctx context.Context, method, path string, body []byte, w io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.Address+"/v1/"+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if c.study != "" {
		query := request.URL.Query()
		query.Set("study", c.study)
		request.URL.RawQuery = query.Encode()
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	response, err := c.http.Do(request)
	if err != nil {
		return fmt.Errorf("the node does not answer (%w); try again, and see its log if it has stopped", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, maxRequest)) // a part of the message will do
		return errors.New(strings.TrimSpace(string(text)))
	}
	if _, err := io.Copy(w, response.Body); err != nil {
		return fmt.Errorf("the answer broke off (%w); check that the disk has room and the node still runs", err)
	}
	return nil
}

func call[T any](ctx context.Context, c *client, method, path string, body []byte) (value T, err error) {
	var answer bytes.Buffer
	if err = c.do(ctx, method, path, body, &answer); err == nil {
		err = json.Unmarshal(answer.Bytes(), &value)
	}
	return value, err
}

func (c *client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "status", nil)
}

func (c *client) Peers(ctx context.Context) ([]Peer, error) {
	return call[[]Peer](ctx, c, http.MethodGet, "peers", nil)
}

func (c *client) History(ctx context.Context) ([]Round, error) {
	return call[[]Round](ctx, c, http.MethodGet, "history", nil)
}

func (c *client) Checkpoints(ctx context.Context) ([]Checkpoint, error) {
	return call[[]Checkpoint](ctx, c, http.MethodGet, "checkpoints", nil)
}

func (c *client) Audit(ctx context.Context) (Audit, error) {
	return call[Audit](ctx, c, http.MethodGet, "audit", nil)
}

func (c *client) Disclosure(ctx context.Context) (Disclosure, error) {
	return call[Disclosure](ctx, c, http.MethodGet, "disclosure", nil)
}

func (c *client) Motions(ctx context.Context) ([]Motion, error) {
	return call[[]Motion](ctx, c, http.MethodGet, "motions", nil)
}

func (c *client) ModelCard(ctx context.Context) (ModelCard, error) {
	return call[ModelCard](ctx, c, http.MethodGet, "card", nil)
}

func (c *client) Evidence(ctx context.Context) ([]Probed, error) {
	return call[[]Probed](ctx, c, http.MethodGet, "evidence", nil)
}

func (c *client) Explain(ctx context.Context, file io.Reader) (HeatMap, error) {
	body, err := io.ReadAll(io.LimitReader(file, maxUpload+1))
	if err != nil {
		return HeatMap{}, err
	}
	return call[HeatMap](ctx, c, http.MethodPost, "explain", body)
}

func (c *client) Sign(ctx context.Context, r Request) (Motion, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return Motion{}, err
	}
	return call[Motion](ctx, c, http.MethodPost, "motions", body)
}

func (c *client) Members(ctx context.Context) ([]charter.Member, error) {
	return call[[]charter.Member](ctx, c, http.MethodGet, "members", nil)
}

func (c *client) Studies(ctx context.Context) ([]Study, error) {
	return call[[]Study](ctx, c, http.MethodGet, "studies", nil)
}

func (c *client) Answer(ctx context.Context, a Answer) (Answered, error) {
	body, err := json.Marshal(a)
	if err != nil {
		return Answered{}, err
	}
	return call[Answered](ctx, c, http.MethodPost, "studies", body)
}

func (c *client) Reload(ctx context.Context) (Images, error) {
	return call[Images](ctx, c, http.MethodPost, "reload", nil)
}

func (c *client) Export(ctx context.Context, round string, force bool, w io.Writer) error {
	return c.do(ctx, http.MethodGet, "model?round="+url.QueryEscape(round)+"&force="+strconv.FormatBool(force), nil, w)
}

func (c *client) Invitation(ctx context.Context, w io.Writer) error {
	return c.do(ctx, http.MethodGet, "invitation", nil, w)
}

func (c *client) Backup(ctx context.Context, w io.Writer) error {
	return c.do(ctx, http.MethodGet, "backup", nil, w)
}

func (c *client) Close() error {
	c.http.CloseIdleConnections()
	return nil
}
