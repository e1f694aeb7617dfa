package data

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A label is what a manifest's row says of its images' class.
type label struct {
	name  string // as written, before the class map
	class string // the classKey after the class map
	lack  lack   // in place of both
}

// A lack is why a row has no class.
type lack string

const (
	blank     lack = "no label"
	missing   lack = "a label that stands for a missing value"
	uncertain lack = "the uncertain label -1"
	unticked  lack = "none of the label columns"
)

func (l lack) remedy() string {
	return map[lack]string{
		blank:     "say what a blank means, as in --class-map =0",
		missing:   "fill the labels in, or say what one means, as in --class-map NA=0",
		uncertain: "say what it means, as in --class-map -1=0",
		unticked:  "name their class, as in --class-map =normal",
	}[l]
}

// A labelReader turns cells into labels. Its errors read on from the manifest's name.
type labelReader struct {
	renames classMap
	classes []string // the model's, if there is one
}

func readLabels(headings []string, rows []locatedRow, o Options) ([]label, error) {
	renames, err := o.renames()
	if err != nil {
		return nil, err
	}
	reader := labelReader{renames, o.Classes}
	if len(headings) > 1 {
		return reader.oneHot(headings, rows)
	}
	labels, err := reader.oneColumn(headings[0], rows)
	if err != nil { // which may not be a fault among findings
		return nil, cmp.Or(reader.refuseRepeats(rows), err)
	}
	return labels, nil
}

func (lr labelReader) named(name string) label {
	return label{name: name, class: classKey(lr.renames.apply(name))}
}

// isMeant reports whether the user has said that a cell is a class, however it looks.
func (lr labelReader) isMeant(cell string) bool {
	return lr.renames.find(cell) != "" || findClass(lr.classes, tidy(cell)) >= 0
}

// A distinctCell is a label as it is written, and where that is first.
type distinctCell struct {
	text string
	line int
}

func (lr labelReader) oneColumn(heading string, rows []locatedRow) ([]label, error) {
	var cells []distinctCell
	byText, keys := map[string]label{}, map[string]bool{}
	for _, r := range rows {
		if _, seen := byText[r.labels[0]]; !seen {
			byText[r.labels[0]], keys[classKey(r.labels[0])] = label{}, true
			cells = append(cells, distinctCell{r.labels[0], r.line})
		}
	}
	// −1 is a class where it is one of a pair with 1, or a step of a scale that goes further down.
	signed := len(keys) == 2 && keys["1"] || keys["-2"]
	var unexplained []distinctCell
	classes := map[string]bool{}
	for _, cell := range cells {
		l := lr.named(cell.text)
		switch k := classKey(cell.text); {
		case lr.renames.find(cell.text) != "":
		case k == "":
			l = label{lack: blank}
		case isMissing(cell.text):
			l = label{lack: missing}
		case lr.isMeant(cell.text):
		case k == "-1" && !signed:
			l = label{lack: uncertain}
		default:
			unexplained = append(unexplained, cell)
		}
		if byText[cell.text] = l; l.lack == "" {
			classes[l.class] = true
		}
	}
	if err := refuseFindings(unexplained, cells); err != nil {
		return nil, err
	}
	if len(classes) > maxClasses && lr.classes == nil {
		return nil, fmt.Errorf("has %d different labels in the column %q, such as %.40q and %.40q, and the limit is %d classes; "+
			"name the column of classes with --label-column, or merge them with --class-map", len(classes), heading, cells[0].text, cells[1].text, maxClasses)
	}
	if err := refuseNearTwins(unexplained); err != nil {
		return nil, err
	}
	labels := make([]label, len(rows))
	for i, r := range rows {
		labels[i] = byText[r.labels[0]]
	}
	return labels, nil
}

// isMissing knows what programs write for a missing value. SAS and Stata write a point.
func isMissing(cell string) bool { return cell == "." || isBlank(key(cell)) }

var (
	listSeparator = regexp.MustCompile(`[|;｜；]`)
	// These also stand within names, such as "carcinoma, ductal".
	wordSeparator = regexp.MustCompile(`(?i)[,/&+\n，、]| and `)
)

func partsOf(pieces []string) (keys []string) {
	for _, piece := range pieces {
		if k := classKey(piece); k != "" && !slices.Contains(keys, k) {
			keys = append(keys, k)
		}
	}
	return keys
}

// refuseFindings finds, among the suspects, a cell that lists several findings. Where its separator leaves that open,
// the other cells tell: a finding also stands alone, or in other lists.
func refuseFindings(suspects, all []distinctCell) error {
	alone, within := map[string]bool{}, map[string]int{}
	for _, cell := range all {
		if k := classKey(cell.text); !alone[k] {
			alone[k] = true
			for _, part := range partsOf(wordSeparator.Split(cell.text, -1)) {
				within[part]++
			}
		}
	}
	allAlone := func(parts []string) bool {
		return len(parts) > 1 && !slices.ContainsFunc(parts, func(part string) bool { return !alone[part] })
	}
	several := func(cell string) bool {
		parts := partsOf(wordSeparator.Split(cell, -1))
		if len(partsOf(listSeparator.Split(cell, -1))) > 1 || allAlone(partsOf(strings.Fields(cell))) || allAlone(parts) && !wholeNumber.MatchString(cell) {
			return true
		}
		words := slices.DeleteFunc(parts, func(part string) bool { return !strings.ContainsFunc(part, unicode.IsLetter) }) // not Gleason 3+4
		recurring := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return within[word] < 2 })
		return len(recurring) > 1 || len(words) > 1 && slices.ContainsFunc(words, func(word string) bool { return alone[word] })
	}
	if i := slices.IndexFunc(suspects, func(cell distinctCell) bool { return several(cell.text) }); i >= 0 {
		return severalFindings(fmt.Sprintf("line %d has several findings in one cell, %.80q", suspects[i].line, suspects[i].text),
			fmt.Sprintf("name a column with one label for each image, or say which class this is with --class-map %.80q", tidy(suspects[i].text)+"=NAME"))
	}
	return nil
}

// refuseNearTwins finds two labels that differ only by a mark that may mean something, as in "malignant?".
func refuseNearTwins(cells []distinctCell) error {
	marks := "?*#~^'’"
	if !slices.ContainsFunc(cells, func(cell distinctCell) bool { return strings.Contains(classKey(cell.text), "+") }) {
		marks += "-" // where nothing is positive, it may be no sign
	}
	first := map[string]distinctCell{}
	for _, cell := range cells {
		k := classKey(cell.text)
		bare := strings.TrimLeft(strings.TrimRight(k, marks), "?*#~")
		if twin, seen := first[bare]; !seen {
			first[bare] = cell
		} else if classKey(twin.text) != k {
			return fmt.Errorf("lines %d and %d have the labels %.40q and %.40q, which differ only in punctuation; correct one, or say what it means with --class-map %.80q",
				twin.line, cell.line, twin.text, cell.text, tidy(cell.text)+"=NAME")
		}
	}
	return nil
}

// ticks says, by classKey, whether a cell of a one-hot column is set.
var ticks = map[string]bool{
	"1": true, "true": true, "yes": true, "y": true, "x": true, "✓": true, "✔": true,
	"0": false, "false": false, "no": false, "n": false, "": false,
}

// oneHot names each row's class after the column that is set.
func (lr labelReader) oneHot(headings []string, rows []locatedRow) ([]label, error) {
	// A class map may turn a cell into a tick, as -1=0 does, or give its row a class, as =normal does.
	type reading struct {
		set   bool
		other label // what the cell makes of its row, where it is no tick
	}
	readings, byColumn, none := map[string]reading{}, make([]label, len(headings)), label{lack: unticked}
	for i, heading := range headings {
		byColumn[i] = lr.named(heading)
	}
	for _, cell := range []string{"0", ""} {
		if _, isTick := ticks[classKey(lr.renames.find(cell))]; !isTick {
			none = lr.named(cell)
		}
	}
	read := func(cell string) (reading, bool) {
		for _, meaning := range []string{lr.renames.apply(cell), cell} {
			if set, isTick := ticks[classKey(meaning)]; isTick {
				return reading{set: set}, true
			}
		}
		switch {
		case lr.renames.find(cell) != "":
			return reading{other: lr.named(cell)}, true
		case isMissing(cell):
			return reading{other: label{lack: missing}}, true
		}
		return reading{other: label{lack: uncertain}}, classKey(cell) == "-1"
	}
	labels := make([]label, len(rows))
	for i, r := range rows {
		var set, other label
		for column, cell := range r.labels {
			got, known := readings[cell]
			if !known {
				if got, known = read(cell); !known {
					return nil, fmt.Errorf("line %d has %.40q in the column %q, and each of several label columns holds 1 or 0; "+
						"name one --label-column, or say what it means with --class-map %.80q", r.line, cell, headings[column], tidy(cell)+"=1")
				}
				readings[cell] = got
			}
			switch {
			case got.set && set != (label{}) && set.class != byColumn[column].class:
				return nil, severalFindings(fmt.Sprintf("line %d has several findings, %q and %q", r.line, set.name, headings[column]),
					"name one --label-column at a time, or merge the two with --class-map")
			case got.set:
				set = byColumn[column]
			case other.lack == "" && got.other != (label{}):
				other = got.other
			}
		}
		labels[i] = cmp.Or(other, set, none)
	}
	return labels, nil
}
