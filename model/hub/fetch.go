package hub

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"consilium/model/internal/weights"
)

const (
	defaultPatience = 30 * time.Second
	maxConfigBytes  = 4 << 20
	gpt2Merges      = 50_000
)

// A Client fetches from huggingface.co, or from $HF_ENDPOINT.
type Client struct {
	// Progress hears how many bytes are on disk. total is -1 if the hub does not say.
	Progress func(have, total int64)

	endpoint *url.URL
	token    string
	patience time.Duration // with silence
	http     *http.Client
}

// NewClient reads HF_ENDPOINT, HF_TOKEN and HF_HUB_DOWNLOAD_TIMEOUT. proxy is as in http.Transport.
func NewClient(proxy func(*http.Request) (*url.URL, error)) (*Client, error) {
	endpoint, err := url.Parse(cmp.Or(strings.TrimSpace(os.Getenv("HF_ENDPOINT")), "https://huggingface.co"))
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT holds no hub's address; write one like https://hub.example")
	}
	c := &Client{Progress: func(int64, int64) {}, endpoint: endpoint, token: strings.TrimSpace(os.Getenv("HF_TOKEN")), patience: defaultPatience}
	if text := os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"); text != "" {
		seconds, err := strconv.ParseFloat(text, 64)
		if err != nil || !(seconds > 0) {
			return nil, fmt.Errorf("HF_HUB_DOWNLOAD_TIMEOUT is %q; give a number of seconds", text)
		}
		c.patience = time.Duration(min(seconds, 1e9) * float64(time.Second))
	}
	// Without compression, an offset in the answer is one in the file.
	c.http = &http.Client{Transport: &http.Transport{Proxy: proxy, DisableCompression: true, DisableKeepAlives: true}, CheckRedirect: c.follow}
	return c, nil
}

// follow is stricter than net/http, which passes a token on to a subdomain, or to another port.
func (c *Client) follow(next *http.Request, via []*http.Request) error {
	switch {
	case len(via) >= 10:
		return errors.New("it redirects without end")
	case next.URL.Scheme != "https" && c.endpoint.Scheme == "https":
		return errors.New("it redirects to an address with no TLS")
	}
	c.authorise(next)
	return nil
}

func (c *Client) authorise(r *http.Request) {
	r.Header.Del("Authorization")
	if r.URL.Scheme != c.endpoint.Scheme || !strings.EqualFold(r.URL.Host, c.endpoint.Host) {
		return
	}
	if password, given := c.endpoint.User.Password(); given {
		r.SetBasicAuth(c.endpoint.User.Username(), password)
	} else if c.token != "" && c.isPrivate() {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
}

// isPrivate reports whether no machine on the way to the hub could read a token.
func (c *Client) isPrivate() bool {
	ip, _ := netip.ParseAddr(c.endpoint.Hostname())
	return c.endpoint.Scheme == "https" || ip.IsLoopback() || c.endpoint.Hostname() == "localhost"
}

func (c *Client) locate(name, file string) (*url.URL, error) {
	if !Published(name) {
		return nil, fmt.Errorf("%s has no published weights; train it from scratch, or give model.init a model that Consilium exported", name)
	}
	source := c.endpoint.JoinPath(published[name].repository, "resolve/main", file)
	source.User = nil // messages quote it
	return source, nil
}

// Fetch downloads a backbone's or a decoder's pretrained weights, or the Vocabulary, to a scratch file. It goes on from what an earlier
// call left there, and leaves nothing that is not the file or its start. proven says that a SHA-256, this program's or the hub's, has matched.
func (c *Client) Fetch(ctx context.Context, name, scratch string) (proven bool, err error) {
	d := &download{client: c, path: scratch, known: published[name].hash, checkForm: checkWeights}
	file := "model.safetensors"
	if name == Vocabulary {
		name, file, d.known, d.checkForm = "distilgpt2", Vocabulary, vocabularyHash, checkVocabulary // gpt2 has the same
	}
	if d.source, err = c.locate(name, file); err != nil {
		return false, err
	}
	if proven, err = d.complete(ctx); err != nil {
		next := "try again"
		if d.size() > 0 {
			next = "fetch it again to go on from there"
		}
		return false, fmt.Errorf("%s cannot be fetched (%w); %s, or download it on another machine, and give that file as model.init", d.source, err, next)
	}
	return proven, nil
}

// FetchConfig downloads the file that says how a backbone's images are normalised.
func (c *Client) FetchConfig(ctx context.Context, backbone string, w io.Writer) error {
	file := "preprocessor_config.json"
	if strings.HasPrefix(published[backbone].repository, "timm/") {
		file = "config.json"
	}
	source, err := c.locate(backbone, file)
	if err != nil {
		return err
	}
	var config []byte
	err = c.get(ctx, source, http.Header{}, func(_ *http.Response, body io.Reader) (err error) {
		if config, err = io.ReadAll(io.LimitReader(body, maxConfigBytes)); err == nil && !json.Valid(config) {
			err = errors.New("what came is not JSON")
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s cannot be fetched (%w); try again, or download it on another machine, and put it beside the weights as %s", source, err, ConfigPath(backbone))
	}
	_, err = w.Write(config)
	return err
}

func checkWeights(contents []byte) error {
	if _, err := weights.Decode(contents); err != nil {
		return errors.New("what came is not a whole safetensors file")
	}
	return nil
}

func checkVocabulary(contents []byte) error {
	if !bytes.HasPrefix(contents, []byte("#version")) || bytes.Count(bytes.TrimSpace(contents), []byte("\n")) != gpt2Merges {
		return errors.New("what came is not GPT-2's list of merges")
	}
	return nil
}

func hashOf(contents []byte) string { return fmt.Sprintf("%x", sha256.Sum256(contents)) }
