package data

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

const (
	maxManifestBytes = 512 << 20
	delimiters       = ",;\t|"
)

// readCSV reads a manifest as spreadsheets save it. Its errors read on from the file's name.
func readCSV(path string, o Options) (*table, error) {
	if o.Sheet != "" {
		return nil, fmt.Errorf("is no workbook, so it has no sheet %q; leave out --sheet", o.Sheet)
	}
	if info, err := os.Stat(path); err == nil && info.Size() > maxManifestBytes {
		return nil, fmt.Errorf("is larger than the limit of %d MiB; remove columns that are not needed", maxManifestBytes>>20)
	}
	raw, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot be read (%s); check its permissions", cause(err))
	}
	return parseCSV(raw, o)
}

func parseCSV(raw []byte, o Options) (*table, error) {
	// The library looks at 1,024 bytes, less their last letter, and plain ASCII tells it nothing.
	encoding, _, _ := charset.DetermineEncoding(bytes.TrimLeftFunc(append(raw, '\n'), func(r rune) bool { return r < utf8.RuneSelf }), "")
	text, err := encoding.NewDecoder().Bytes(raw)
	if err != nil {
		return nil, fmt.Errorf("is not text (%w); save it as CSV UTF-8", err)
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	for i, c := range text {
		if c == '\r' && !bytes.HasPrefix(text[i:], []byte("\r\n")) { // which package csv takes for no line end
			text[i] = '\n'
		}
	}
	// A title need not be CSV, so each line at the top is tried alone, with each delimiter.
	var top []line
	number, ends := 0, []int{0}
	for one := range bytes.Lines(text) {
		if number++; number > maxTitleLines {
			break
		}
		ends = append(ends, ends[number-1]+len(one))
		for _, comma := range delimiters {
			reader := newCSV(one[:min(len(one), 1<<16)], comma)
			reader.LazyQuotes = true
			cells, _ := reader.Read()
			top = append(top, line{number, cells, comma})
		}
	}
	header, err := o.findHeader(top)
	if err != nil {
		return nil, err
	}
	body := text[ends[header.number]:]
	if hasTooManyRows(body, header.comma) {
		return nil, fmt.Errorf("has more than %d rows, which is the limit; use a part of it", maxImages)
	}
	return o.newTable(header, csvLines(body, header))
}

func newCSV(text []byte, comma rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace, reader.ReuseRecord = comma, -1, comma != '\t', true
	return reader
}

// hasTooManyRows counts before any row is kept. A cell may span lines, and a row may be empty.
func hasTooManyRows(body []byte, comma rune) bool {
	if bytes.Count(body, []byte("\n")) < maxImages {
		return false
	}
	reader := newCSV(body, comma)
	for rows := 0; rows <= maxImages; {
		cells, err := reader.Read()
		if err != nil {
			return false
		}
		if slices.ContainsFunc(cells, isFilled) {
			rows++
		}
	}
	return true
}

func csvLines(body []byte, header line) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		for reader := newCSV(body, header.comma); ; {
			cells, err := reader.Read()
			if bad, ok := errors.AsType[*csv.ParseError](err); ok {
				yield(line{}, strayQuote(header.number+bad.StartLine))
				return
			}
			if errors.Is(err, io.EOF) {
				return
			}
			number, _ := reader.FieldPos(0)
			if !yield(line{header.number + number, cells, header.comma}, nil) {
				return
			}
		}
	}
}

// checkCSV finds the cells that a quote or a delimiter has put out of place. The report may be pasted text.
func (l line) checkCSV(columns int, report string) error {
	// Two ditto marks are valid CSV: one cell, from the end of a cell to the start of another, that swallows the rows between.
	swallows := func(cell string) bool {
		inner, edges := strings.Trim(cell, " "), string(l.comma)+"\n"
		pasted := strings.HasPrefix(inner, "\n") && strings.HasSuffix(inner, "\n") && strings.TrimSpace(cell) == report
		return !pasted && strings.Contains(inner, "\n") && strings.ContainsRune(inner, l.comma) &&
			strings.ContainsAny(inner[:1], edges) && strings.ContainsAny(inner[len(inner)-1:], edges)
	}
	switch {
	case l.comma == 0:
	case slices.ContainsFunc(l.cells, swallows):
		return strayQuote(l.number)
	case len(l.cells) > columns && slices.ContainsFunc(l.cells[columns:], isFilled):
		return fmt.Errorf("line %d has %d cells and the header has %d; put quotes around a cell that holds %q", l.number, len(l.cells), columns, l.comma)
	}
	return nil
}

func strayQuote(line int) error {
	return fmt.Errorf(`line %d has a stray or unclosed quote; put quotes around the whole cell, and write a quote inside it as ""`, line)
}
