package hub

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"consilium/model/internal/weights"
)

// A download is one file on its way to a scratch file. Beside that lies the version that it is the start of, for If-Range.
type download struct {
	client    *Client
	source    *url.URL
	path      string
	known     string // its SHA-256 when this program was built, if any
	checkForm func(contents []byte) error

	declared string // its SHA-256, if the hub has said
	spliced  bool   // it has parts of several answers
	guessed  bool   // and no version says that they are of one file
}

var (
	errTooLarge = fmt.Errorf("it is larger than the limit of %d MiB", weights.MaxBytes>>20)
)

func (d *download) versionPath() string { return d.path + "-version" }

func (d *download) size() int64 {
	if info, err := os.Stat(d.path); err == nil {
		return info.Size()
	}
	return 0
}

func (d *download) discard() {
	_, _ = os.Remove(d.path), os.Remove(d.versionPath()) // either may be absent
	d.spliced, d.guessed = false, false
}

// complete starts afresh, once, if the parts of several answers do not make the file.
func (d *download) complete(ctx context.Context) (proven bool, err error) {
	for _, path := range []string{d.path, d.versionPath()} {
		if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
			return false, fmt.Errorf("%s is in the way", path)
		}
	}
	for again := true; ; again = false {
		if err := d.transfer(ctx); err != nil {
			if d.size() == 0 || errors.Is(err, errTooLarge) {
				d.discard()
			}
			return false, err
		}
		if proven, err = d.check(); err == nil {
			_ = os.Remove(d.versionPath()) // the hub may have given none
			return proven, nil
		}
		again = again && d.spliced
		if d.discard(); !again {
			return false, err
		}
	}
}

func (d *download) check() (proven bool, err error) {
	contents, err := os.ReadFile(d.path)
	if err != nil {
		return false, err
	}
	hash := hashOf(contents)
	switch proven = hash == d.known || hash == d.declared; {
	case !proven && d.declared != "":
		return false, errors.New("what came does not have the SHA-256 that the hub gives")
	case !proven && d.guessed:
		return false, errors.New("it broke off, and the hub does not say that its parts are of one file")
	}
	return proven, d.checkForm(contents)
}

// transfer asks for the rest for as long as each try gets further than the last.
func (d *download) transfer(ctx context.Context) error {
	for {
		have, header := d.size(), http.Header{}
		if have > 0 {
			header.Set("Range", fmt.Sprintf("bytes=%d-", have))
			if version, _ := os.ReadFile(d.versionPath()); len(version) > 0 {
				header.Set("If-Range", string(version))
			}
		}
		err := d.client.get(ctx, d.source, header, func(answer *http.Response, body io.Reader) error { return d.take(answer, body, have) })
		if err == nil || ctx.Err() != nil || errors.Is(err, errTooLarge) || d.size() <= have {
			return err
		}
	}
}

var sha256Tag = regexp.MustCompile(`^(?:W/)?"?([0-9a-f]{64})"?$`)

func (d *download) take(answer *http.Response, body io.Reader, have int64) (err error) {
	for hop := answer; hop != nil; hop = hop.Request.Response { // the hub gives the hash with its redirect
		if tag := sha256Tag.FindStringSubmatch(hop.Header.Get("X-Linked-Etag")); tag != nil {
			d.declared = tag[1]
		}
	}
	total, flags := answer.ContentLength, os.O_WRONLY|os.O_CREATE
	switch answer.StatusCode {
	case http.StatusOK:
		have, flags, d.spliced, d.guessed = 0, flags|os.O_TRUNC, false, false
	case http.StatusRequestedRangeNotSatisfiable: // all is here, or else check will tell
		d.spliced, d.guessed = true, true
		return nil
	default:
		var first, last int64
		if n, _ := fmt.Sscanf(answer.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &total); n != 3 || first != have {
			d.discard()
			return errors.New("another part came than was asked for")
		}
		d.spliced, d.guessed = true, d.guessed || answer.Request.Header.Get("If-Range") == ""
	}
	if total > weights.MaxBytes {
		return errTooLarge
	}
	file, err := os.OpenFile(d.path, flags, 0o666)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, file.Sync()); err = cmp.Or(err, file.Close()) }()
	if have == 0 {
		if err := os.WriteFile(d.versionPath(), []byte(versionOf(answer)), 0o666); err != nil {
			return err
		}
	}
	d.client.Progress(have, total)
	_, err = io.Copy(io.NewOffsetWriter(file, have), heard{io.LimitReader(body, weights.MaxBytes+1-have), func(n int) {
		have += int64(n)
		d.client.Progress(have, total)
	}})
	if have > weights.MaxBytes {
		return errTooLarge
	} else if err == nil && have < total {
		return io.ErrUnexpectedEOF
	}
	return err
}

// versionOf is empty if the answer has no validator that If-Range takes.
func versionOf(answer *http.Response) string {
	if tag := answer.Header.Get("ETag"); strings.HasPrefix(tag, `"`) {
		return tag
	}
	return answer.Header.Get("Last-Modified")
}

// heard tells of each read.
type heard struct {
	io.Reader
	tell func(n int)
}

func (h heard) Read(p []byte) (int, error) {
	n, err := h.Reader.Read(p)
	h.tell(n)
	return n, err
}

// get gives take an answer that may be the file, or the range of it that header asks for. It gives up on silence, and never on a slow link.
func (c *Client) get(ctx context.Context, source *url.URL, header http.Header, take func(*http.Response, io.Reader) error) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(c.patience, func() {
		cancel(fmt.Errorf("it timed out, as nothing came for %v; HF_HUB_DOWNLOAD_TIMEOUT gives it more seconds", c.patience))
	})
	defer silence.Stop()
	defer func() {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err // a redirect's address is signed, and so a secret
		}
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.String(), nil)
	if err != nil {
		return err
	}
	request.Header = header
	c.authorise(request)
	answer, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close() //nolint:errcheck // only read
	body := bufio.NewReader(heard{answer.Body, func(int) { silence.Reset(c.patience) }})
	switch code := answer.StatusCode; {
	case code == http.StatusOK:
		start, err := body.Peek(64)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if strings.HasPrefix(http.DetectContentType(start), "text/html") || strings.HasPrefix(answer.Header.Get("Content-Type"), "text/html") {
			return errors.New("a web page came in its place, perhaps a proxy's")
		}
	case header.Get("Range") != "" && (code == http.StatusPartialContent || code == http.StatusRequestedRangeNotSatisfiable):
	default:
		return fmt.Errorf("the answer is %d %s%s", code, http.StatusText(code), c.adviceOn(code))
	}
	return take(answer, body)
}

func (c *Client) adviceOn(code int) string {
	switch {
	case code != http.StatusUnauthorized && code != http.StatusForbidden && code != http.StatusTooManyRequests:
		return ""
	case c.token == "":
		return ", and HF_TOKEN is not set"
	case !c.isPrivate():
		return ", and HF_TOKEN is sent only to an https address"
	}
	return ", although HF_TOKEN is set"
}
