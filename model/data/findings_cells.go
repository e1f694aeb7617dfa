package data

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Findings come as a column for each, or as lists of names: in a cell, over several columns, or over several rows.

// answers says, by classKey, what a cell of a finding's column means, besides the ticks.
var answers = map[string]evidence{
	"present": asserted, "positive": asserted, "pos": asserted, "+": asserted,
	"absent": denied, "negative": denied, "neg": denied, "-": denied,
	"-1": doubted, "u": doubted, "uncertain": doubted, "equivocal": doubted, "unknown": unsaid,
}

// saysNone knows the names that stand for no finding at all.
func (r *findingReader) saysNone(name string) bool {
	none := []string{"nofinding", "nofindings", "noabnormality", "normal", "none", "nil", "negative", "healthy", "-", "[]"}
	return slices.Contains(none, classKey(name)) && findClass(r.findings, name) < 0
}

// answer reads a cell of a finding's column. A class map may also rename a column that is called 0 or 1, which says nothing of cells.
func (r *findingReader) answer(cell string) (e evidence, known bool) {
	for _, meaning := range []string{r.renames.apply(cell), cell} {
		k := classKey(meaning)
		if k == "1" && strings.HasPrefix(meaning, "(") { // as a spreadsheet's accounting format shows −1
			k = "-1"
		}
		if set, isTick := ticks[k]; isTick && k != "" {
			return map[bool]evidence{false: denied, true: asserted}[set], true
		} else if e, known := answers[k]; known || isMissing(meaning) {
			return e, true
		}
	}
	return unsaid, false
}

func distinctCells(rows []findingRow) (cells []distinctCell) {
	seen := map[string]bool{}
	for _, row := range rows {
		for _, cell := range row.cells {
			if !seen[cell] {
				seen[cell], cells = true, append(cells, distinctCell{cell, row.line})
			}
		}
	}
	return cells
}

// hasColumns reports whether the headings name the findings, and not the cells.
func (r *findingReader) hasColumns(headings []string, rows []findingRow) bool {
	some, all := false, true
	for _, cell := range distinctCells(rows) {
		e, known := r.answer(cell.text)
		some, all = some || e == asserted || classKey(cell.text) == "0", all && known
	}
	// Under privacy the cells must not decide. Columns of which none is the model's give no label, and are refused for that.
	isFinding := func(heading string) bool { return findClass(r.findings, r.renames.apply(heading)) >= 0 }
	return isFinding(headings[0]) || r.private && slices.ContainsFunc(headings, isFinding) || some && (all || len(headings) > 1)
}

func (r *findingReader) readColumns(headings []string, rows []findingRow) ([]statement, error) {
	said, onlyTicks := map[string]evidence{}, true
	for _, cell := range distinctCells(rows) {
		e, known := r.answer(cell.text)
		if !known {
			return nil, fmt.Errorf("line %d has %.40q, and a finding's column holds 1, 0, or -1 for uncertain; correct it, or say what it means with --class-map %.80q",
				cell.line, cell.text, tidy(cell.text)+"=1")
		}
		said[cell.text], onlyTicks = e, onlyTicks && (e == asserted || cell.text == "")
	}
	if e, blanks := said[""]; blanks && e == unsaid && onlyTicks && r.renames.find("") == "" {
		if r.private {
			return nil, errors.New("holds only ticks and blanks, and under privacy what a blank means is not guessed; add --class-map =0 if it means absent, or --class-map =unknown (in site.toml: class_map)")
		}
		said[""] = denied
		r.warn("The findings' columns hold only ticks and blanks, so a blank is read as absent. If it means that no one looked, add --class-map =unknown (in site.toml: class_map).")
	}
	names, none := make([]string, len(headings)), make([]bool, len(headings))
	for column, heading := range headings {
		names[column] = r.renames.apply(heading)
		if _, isAnswer := r.answer(names[column]); isAnswer { // the map was for cells
			names[column] = heading
		}
		none[column] = r.saysNone(names[column])
	}
	statements := make([]statement, len(rows))
	for i, row := range rows {
		for column, cell := range row.cells {
			if !none[column] {
				statements[i].claims = append(statements[i].claims, claim{names[column], said[cell]})
			} else if said[cell] == asserted {
				statements[i].others = denied
			}
		}
	}
	return statements, nil
}

func (r *findingReader) readLists(rows []findingRow) ([]statement, error) {
	cells := distinctCells(rows)
	split, err := r.splitter(rows, cells)
	if err != nil {
		return nil, err
	}
	// 0 is a finding only among other numbers.
	numbered := !slices.ContainsFunc(cells, func(cell distinctCell) bool {
		return !r.saysNone(cell.text) && !isMissing(cell.text) && strings.ContainsFunc(cell.text, unicode.IsLetter)
	})
	if r.private && r.findings != nil {
		numbered = findClass(r.findings, "0") >= 0
	}
	said := map[string]statement{}
	for _, cell := range cells {
		pieces := []string{cell.text}
		if !r.isMeant(cell.text) {
			pieces = slices.DeleteFunc(split(cell.text), func(piece string) bool { return !isFilled(piece) })
		}
		s := statement{}
		if r.saysNone(cell.text) {
			s.others, pieces = denied, nil
		}
		for _, piece := range pieces {
			name, e := r.renames.apply(piece), asserted
			if bare := strings.Trim(name, "? "); bare != name && bare != "" && findClass(r.findings, name) < 0 {
				name, e = r.renames.apply(bare), doubted
			}
			switch k := classKey(name); {
			case isMissing(name) || k == "-1" || k == "unknown":
			case r.saysNone(name) || k == "0" && (!numbered || piece == ""):
				if e == asserted {
					s.others = denied
				}
			default:
				s.claims, s.others = append(s.claims, claim{name, e}), denied
			}
		}
		said[cell.text] = s
	}
	statements := make([]statement, len(rows))
	for i, row := range rows {
		for _, cell := range row.cells {
			statements[i] = statement{append(statements[i].claims, said[cell].claims...), max(statements[i].others, said[cell].others)}
		}
	}
	return statements, nil
}

// isMeant reports whether the user has said that a whole cell is one finding.
func (r *findingReader) isMeant(cell string) bool {
	return r.renames.find(cell) != "" && !listSeparator.MatchString(cell) || slices.Contains(r.findings, tidy(cell))
}

var (
	commaSeparator = regexp.MustCompile(`[,，、\n]`)
	spaceSeparator = regexp.MustCompile(`\s+`)
	// A list as Python or JSON writes it, and each text in one.
	bracketed = regexp.MustCompile(`(?s)^\[(.*)\]$`)
	quoted    = regexp.MustCompile(`'[^']*'|"[^"]*"`)
)

// splitter finds what parts the findings in a cell. Commas and spaces also stand within names, so the whole sheet decides.
func (r *findingReader) splitter(rows []findingRow, cells []distinctCell) (func(cell string) []string, error) {
	if r.separator != "" {
		return func(cell string) []string { return strings.Split(cell, r.separator) }, nil
	}
	alone, images := map[string]bool{}, map[string]bool{}
	for _, cell := range cells {
		alone[classKey(cell.text)] = true
	}
	for _, finding := range r.findings {
		alone[classKey(finding)] = true
	}
	for _, row := range rows {
		images[row.key] = true
	}
	// parts finds a cell that the separator divides, if need be into findings that also stand alone.
	parts := func(separator *regexp.Regexp, standAlone bool) *distinctCell {
		for _, cell := range cells {
			keys := partsOf(separator.Split(cell.text, -1))
			if len(keys) > 1 && !r.isMeant(cell.text) && !bracketed.MatchString(cell.text) && !r.saysNone(cell.text) && !isMissing(cell.text) &&
				(!standAlone || !slices.ContainsFunc(keys, func(k string) bool { return !alone[k] })) {
				return &cell
			}
		}
		return nil
	}
	separator, spread := listSeparator, len(images) < len(rows) || len(rows) > 0 && len(rows[0].cells) > 1
	for _, guess := range []*regexp.Regexp{commaSeparator, wordSeparator, spaceSeparator} {
		if cell := parts(guess, spread || guess != commaSeparator); cell != nil && parts(listSeparator, false) == nil {
			if r.private {
				return nil, fmt.Errorf("line %d has %.80q, and under privacy what parts the findings is not guessed; name it with --label-separator (in site.toml: label_separator), or name | if this is one finding", cell.line, cell.text)
			}
			separator = guess
			r.warn("Line %d has %.80q, which is read as %d findings. If that is wrong, name what parts them with --label-separator (in site.toml: label_separator).",
				cell.line, cell.text, len(partsOf(guess.Split(cell.text, -1))))
			break
		}
	}
	return func(cell string) (pieces []string) {
		list := bracketed.FindStringSubmatch(cell)
		if list == nil {
			return separator.Split(cell, -1)
		}
		for _, text := range quoted.FindAllString(list[1], -1) {
			pieces = append(pieces, text[1:len(text)-1])
		}
		if pieces == nil {
			return commaSeparator.Split(cmp.Or(strings.TrimSpace(list[1]), "none"), -1)
		}
		return pieces
	}, nil
}
