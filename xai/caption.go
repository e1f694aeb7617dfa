package xai

import (
	"fmt"
	"image"
	"slices"
	"strings"
	"unicode"

	"consilium/model"
)

const notice = "RESEARCH USE ONLY. Not for diagnosis."

// A Caption is the words above a Figure.
type Caption struct {
	Title           string
	Notes, Warnings []string
}

// String has all the words of a figure.
func (c Caption) String() string {
	return strings.Join(slices.Concat([]string{c.Title + "."}, c.Notes, c.Warnings, []string{notice}), " ")
}

// Figure is the image beside its heat map, under its caption.
func (e Explanation) Figure() *image.RGBA { return e.Map.Figure(e.image, e.Caption) }

// answering sets what the model made of the image, or of its case. A figure travels alone, so
// its caption must not let a class that was only asked about pass for the model's answer.
func (e *Explanation) answering(m *model.Model, answer model.Classification, method string) {
	spec, c := m.Spec(), &e.Caption
	e.Unfamiliar = answer.Unfamiliar
	c.Title = Title(spec.Classes, e.Class, e.Probability)
	c.Notes = []string{fmt.Sprintf("Model: %s. Heat map: %s.", spec.Name, method)}
	if spec.OfCases() {
		c.Notes = append(c.Notes, "This is one slice, and the probability is that of its whole case.")
	}
	switch {
	case !spec.Multilabel && answer.Class != e.Class:
		c.Warnings = append(c.Warnings, fmt.Sprintf("This is not the model's answer, which is class %s.", className(spec.Classes, answer.Class)))
	case !spec.Multilabel && slices.Max(answer.Probabilities) > answer.Probabilities[e.Class]:
		c.Notes = append(c.Notes, "The decision rule names this class, although another is likelier.")
	case spec.Multilabel && m.Thresholds()[e.Class] >= 1:
		c.Warnings = append(c.Warnings, "The model could not learn this finding, and never names it.")
	case spec.Multilabel && !slices.Contains(answer.Findings, e.Class):
		c.Warnings = append(c.Warnings, fmt.Sprintf("The model does not name this finding: its threshold is %.3f.", m.Thresholds()[e.Class]))
	}
	if e.Unfamiliar != nil && *e.Unfamiliar {
		c.Warnings = append(c.Warnings, "Unfamiliar: unlike what the model learned from. Do not rely on this result.")
	}
	if e.Blank() {
		c.Warnings = append(c.Warnings, "The map is blank: it points nowhere.")
	}
}

// Title names a class and its probability.
func Title(classes []string, class int, probability float64) string {
	return fmt.Sprintf("Class %s, probability %.3f", className(classes, class), probability)
}

// className is a name as a figure can show it. One that the font cannot spell out gains its number.
func className(classes []string, class int) string {
	const mostLetters = 80
	letters, whole := []rune(classes[class]), true
	if len(letters) > mostLetters {
		letters, whole = append(letters[:mostLetters], '…'), false
	}
	for i, letter := range letters {
		if glyph, _ := regular().GlyphIndex(nil, letter); glyph == 0 || !unicode.IsGraphic(letter) {
			letters[i], whole = '?', false
		}
	}
	if !whole {
		return fmt.Sprintf("%d of %d (%s)", class+1, len(classes), string(letters))
	}
	return string(letters)
}
