package external

import (
	"strings"
	"sync"
	"unicode"
)

const (
	keptLines    = 20
	maxLineBytes = 1000
)

// output cuts what a trainer prints into lines that are safe to show, and keeps the last of them.
type output struct {
	printed func(line string) // may be nil

	mu       sync.Mutex
	partial  []byte
	returned bool // a progress bar is about to draw over the line
	lines    []string
}

func (o *output) Write(text []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, b := range text {
		switch {
		case b == '\n':
			o.endLine()
		case b == '\r':
		case o.returned:
			o.partial = append(o.partial[:0], b)
		case len(o.partial) < maxLineBytes:
			o.partial = append(o.partial, b)
		}
		o.returned = b == '\r'
	}
	return len(text), nil
}

func (o *output) endLine() {
	line := strings.TrimRight(strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, string(o.partial)), " ")
	if o.partial = o.partial[:0]; line == "" {
		return
	}
	o.lines = append(o.lines[max(0, len(o.lines)-keptLines+1):], line)
	if o.printed != nil {
		o.printed(line)
	}
}

func (o *output) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.endLine()
}

func (o *output) last() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return append([]string{}, o.lines...)
}
