package tomlfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

type note struct {
	Format int    `toml:"format"`
	Name   string `toml:"name"`
}

const clean = "format = 1\nname = 'Hôpital'\n"

func TestDecodeAsEditorsSave(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{clean, "\uFEFF" + clean, utf16, "# ours\r\n\tname=\"Hôpital\" \r\n\r\nformat=1"} {
		var got note
		if err := Decode(strings.NewReader(text), "note", 1, &got); err != nil || got != (note{1, "Hôpital"}) {
			t.Errorf("%q gives %v and %v", text, got, err)
		}
	}
}

func TestDecodeNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"":                                        "it names no format, so it is no note",
		"format = 2\nnovelty = 1":                 "it has format 2, and this program reads format 1",
		"format = 1\n\nnome = 'a'":                `line 3: a note has no key "nome"`,
		"format = 1\nname = 7":                    "line 2 has the wrong kind of value",
		"format = 1\nname = unquoted":             "line 2: ",
		clean + "name = 'twice'":                  "line 3: ",
		"format = 1\nname = 'H\xf4p'":             "line 2: it is not UTF-8",
		`format = 1` + "\n" + `name = "D:\scans"`: "single quotes",
	} {
		if err := Decode(strings.NewReader(text), "note", 1, new(note)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
	if err := Decode(rand.Reader, "note", 1, new(note)); err == nil || !strings.Contains(err.Error(), "over 1 MiB") {
		t.Errorf("an endless file gives %v", err)
	}
}

func TestCreateOverwritesNothingAndLeavesNoPart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "note.toml")
	var got note
	if err := Create(path, map[string]any{"unwritable": func() {}}, 0o600); err == nil {
		t.Error("a function was written")
	}
	if err := Read(path, "note", 1, &got); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after a failed write, reading gives %v", err)
	}
	if err := Create(path, note{1, "first"}, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := Create(path, note{1, "second"}, 0o600); err == nil || !strings.Contains(err.Error(), "left alone") {
		t.Errorf("a second write gives %v", err)
	}
	if err := Read(path, "note", 1, &got); err != nil || got.Name != "first" {
		t.Errorf("got %v and %v", got, err)
	}
	if err := Read(os.TempDir(), "note", 1, &got); err == nil || !strings.Contains(err.Error(), "is a folder; name the note") {
		t.Errorf("a folder gives %v", err)
	}
}
