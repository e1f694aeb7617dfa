package data

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"
)

// tidy removes stray spaces, and the differences in how macOS and Linux spell accents.
func tidy(text string) string {
	return norm.NFC.String(strings.Join(strings.Fields(strings.ToValidUTF8(text, "\uFFFD")), " "))
}

var wholeNumber = regexp.MustCompile(`^0*(\d+)(?:[.,]0+)?$`)

// key is the same for all spellings of a name. A spreadsheet may turn 007 into 7, or 7.0.
// Patients are split by its hash, so it never changes.
func key(name string) string {
	return wholeNumber.ReplaceAllString(strings.ToLower(tidy(name)), "$1")
}

// decimal matches a whole number as programs write it: -1.0, +1, or NumPy's 1.000000000000000000e+00.
var decimal = regexp.MustCompile(`^[-+]?\d{1,15}([.,]0+)?$|^[-+]?\d([.,]\d+)?e\+0\d$`)

// idleMarks say nothing of a class, unless they part two numbers.
const idleMarks = ` _.,;:!/\'"‘’“”()[]{}。、・`

// ClassKey is the same for all spellings that are read as one class.
func ClassKey(name string) string { return classKey(name) }

// classKey is the same for the spellings of a class that differ only in case, width or punctuation.
// Signs count, as in HER2- and -1, and so does whatever parts two numbers, as in 1.5 and 1-2.
func classKey(name string) string {
	letters := []rune(key(strings.Map(func(r rune) rune {
		switch {
		case unicode.In(r, unicode.Cf, unicode.Cc) && !unicode.IsSpace(r): // which cannot be seen
			return -1
		case unicode.Is(unicode.Pd, r) || r == '−':
			return '-'
		}
		return r
	}, width.Fold.String(name))))
	at := func(i int) rune {
		if i < 0 || i >= len(letters) {
			return 0
		}
		return letters[i]
	}
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	var kept []rune
	for i, r := range letters {
		before, after := at(i-1), at(i+1)
		switch afterNumber := len(kept) > 0 && unicode.IsDigit(kept[len(kept)-1]); {
		case unicode.IsDigit(after) && (afterNumber || r == '.' && !unicode.IsLetter(before)):
		case strings.ContainsRune(idleMarks, r), r == '-' && (inWord(before) && inWord(after) || before == ' ' && after == ' '):
			continue
		}
		kept = append(kept, r)
	}
	if len(kept) == 0 {
		return string(letters)
	}
	if decimal.MatchString(string(kept)) {
		number, _ := strconv.ParseFloat(strings.Replace(string(kept), ",", ".", 1), 64) // it has matched
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return key(string(kept))
}

// foldPath is the same for all spellings of a path that Windows or macOS would accept.
func foldPath(path string) string {
	return strings.ToLower(norm.NFC.String(strings.ReplaceAll(path, `\`, "/")))
}
