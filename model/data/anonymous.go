package data

import (
	"path/filepath"
	"regexp"
	"strings"
)

// Withheld stands for a file's name in text that may be passed on. Files are often named after patients.
const Withheld = "[file]"

var (
	frameNumber = regexp.MustCompile(`\[\d+\]$`)
	imageName   = regexp.MustCompile(`(?i)[^\s("']*\.(png|jpe?g|tiff?|bmp|gif|webp|dcm|dicom|nii)\b`)
)

// Anonymous gives the source's findings with no file's name in them.
func (s *Source) Anonymous() (skipped []Skipped, warnings []string) {
	names := map[string]bool{}
	for i := range s.All.Len() {
		names[s.All.Name(i)], names[frameNumber.ReplaceAllString(s.All.Name(i), "")] = true, true
	}
	for _, file := range s.Skipped {
		// A finding may give the path from any folder on.
		for path, more := filepath.ToSlash(file.Path), true; more; _, path, more = strings.Cut(path, "/") {
			names[path], names[filepath.FromSlash(path)] = true, true
		}
	}
	skipped, warnings, reasons := []Skipped{}, []string{}, map[string]string{}
	for _, file := range s.Skipped {
		if reasons[file.Reason] == "" {
			reasons[file.Reason] = withhold(file.Reason, names)
		}
		skipped = append(skipped, Skipped{Withheld, reasons[file.Reason]})
	}
	for _, warning := range s.Warnings {
		warnings = append(warnings, withhold(warning, names))
	}
	return skipped, warnings
}

// withhold replaces the longest of the names at the start of each word. A name may hold spaces.
func withhold(text string, names map[string]bool) string {
	var out strings.Builder
	for start := 0; start < len(text); {
		end := start
		if start == 0 || strings.IndexByte(` ("`, text[start-1]) >= 0 {
			for end = len(text); end > start; end-- {
				if (end == len(text) || strings.IndexByte(` ,.;:)"`, text[end]) >= 0) && names[text[start:end]] {
					break
				}
			}
		}
		if end > start {
			out.WriteString(Withheld)
		} else {
			out.WriteByte(text[start])
			end++
		}
		start = end
	}
	return imageName.ReplaceAllLiteralString(out.String(), Withheld)
}

// nameless marks an error of Open that quotes nothing from within the data.
type nameless struct{ error }

func (e nameless) Unwrap() error { return e.error }

// MayNameFiles reports whether an error of Open may quote a file, a folder or a cell of the data. Any may, unless it is marked.
func MayNameFiles(err error) bool {
	_, marked := err.(nameless) //nolint:errorlint // what wraps or joins one may say more
	return !marked
}
