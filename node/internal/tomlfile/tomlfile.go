// Package tomlfile reads and writes the files that people edit. Each names its format.
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/google/renameio/v2/maybe"
	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxSize = 1 << 20

// Read decodes the file at path, which should be a what, into v.
func Read(path, what string, format int, v any) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the %s %s is missing; check the path (%w)", what, path, fs.ErrNotExist)
	}
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder; name the %s itself", path, what)
	}
	if err := Decode(file, what, format, v); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Decode refuses a newer format, and keys that v lacks.
func Decode(r io.Reader, what string, format int, v any) error {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxSize+1))
	if err != nil {
		return err
	}
	if len(text) > maxSize {
		return fmt.Errorf("it is over 1 MiB, so it is no %s; check that it is the right file", what)
	}
	var head struct{ Format int }
	if err = toml.Unmarshal(text, &head); err == nil {
		if head.Format > format {
			return fmt.Errorf("it has format %d, and this program reads format %d; install a newer release", head.Format, format)
		}
		if head.Format < 1 {
			return fmt.Errorf("it names no format, so it is no %s; check that it is the right file", what)
		}
		err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(v)
	}
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("line %d: a %s has no key %q; correct that line, or check that it is the right file",
			line, what, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if place, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := place.Position()
		switch {
		case !utf8.Valid(text):
			return fmt.Errorf("line %d: it is not UTF-8 text; save it as UTF-8, or check that the file is a %s", line, what)
		case strings.Contains(place.Error(), "cannot decode TOML"):
			return fmt.Errorf("line %d has the wrong kind of value; write text as 'text', a list as ['one', 'two'] even if it has one entry, "+
				"and a whole number with no quotes or point", line)
		case strings.Contains(place.Error(), "escape"):
			return fmt.Errorf(`line %d: %w; put a Windows path in single quotes, as in 'D:\scans'`, line, place)
		}
		return fmt.Errorf("line %d: %w; correct that line, or check that the file is a %s", line, place, what)
	}
	return err
}

// Create writes v to a file that must not exist yet. If it fails, it leaves no file.
func Create(path string, v any, permissions fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already and was left alone; choose another place, or move it away", path)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(toml.NewEncoder(file).Encode(v), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// Replace writes v over any file at path, whole or not at all, for its owner alone to read.
func Replace(path string, v any) error {
	text, err := toml.Marshal(v)
	if err != nil {
		return err
	}
	return maybe.WriteFile(path, text, 0o600)
}
