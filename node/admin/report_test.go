package admin

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"consilium/model/metrics"
)

// tested is a report on 40 patients of each class, with three images each, of which one in five is called wrongly.
func tested(classes ...string) (r Report) {
	p := metrics.Predictions{Classes: classes}
	for i := range 120 * len(classes) {
		label, scores := i/3%len(classes), slices.Repeat([]float32{0.3 / float32(len(classes)-1)}, len(classes))
		scores[(label+i%5/4)%len(classes)] = 0.7
		if p.Outcomes = append(p.Outcomes, metrics.NewOutcome(label, scores)); i%3 == 0 {
			p.Units = append(p.Units, []int{i, i + 1, i + 2})
		}
	}
	result, tally := p.Result()
	r.Classes, r.Members, r.ROC, r.Status.Test = classes, []string{"@north"}, tally.ROC(classes), &result
	return r
}

func TestTablesAreFormulaSafeAndKeepTheirNumbers(t *testing.T) {
	r, cells := tested("=cmd|' /C calc'!A0", "-1"), map[string][][]string{}
	r.Status.Test.Calibration.Intercept = new(-0.25)
	for _, table := range r.Tables() {
		var file strings.Builder
		err := table.WriteCSV(&file)
		rows, unread := csv.NewReader(strings.NewReader(file.String())).ReadAll()
		if cells[table.Name] = rows; errors.Join(err, unread) != nil {
			t.Fatal(table.Name, err, unread)
		}
		for _, cell := range slices.Concat(rows...) {
			if strings.IndexAny(cell, "=@") == 0 {
				t.Errorf("%s has the cell %q", table.Name, cell)
			}
		}
	}
	interval := r.Status.Test.Intervals["accuracy"]
	for name, row := range map[string][]string{
		"performance": {"test", "", "accuracy", "0.800000", text(interval[0]), text(interval[1])},
		"prevalence":  {"-1", "120", "40", "0.500"},
		"confusion":   {"-1", "-1", "96"},
	} {
		if !slices.ContainsFunc(cells[name], func(found []string) bool { return slices.Equal(found, row) }) {
			t.Errorf("%s lacks %q: %q", name, row, cells[name])
		}
	}
	if !slices.Contains(slices.Concat(cells["performance"]...), "-0.250000") {
		t.Error("a negative figure is no longer a number")
	}
}

// faults lists the cells that are cut off and, on paper, the counts that need their shading and the charts that a page may part.
const faults = `(() => {
	const found = [], print = matchMedia("print").matches
	for (const cell of document.querySelectorAll("th, td"))
		if (cell.getBoundingClientRect().right > Math.min(innerWidth, cell.closest("section").getBoundingClientRect().right)) found.push("cut off: " + cell.textContent)
	for (const cell of print ? document.querySelectorAll(".matrix td") : [])
		if (Math.max(...getComputedStyle(cell).color.match(/\d+/g)) > 64) found.push("pale: " + cell.textContent)
	for (const title of print ? document.querySelectorAll(".chart h2") : [])
		if (getComputedStyle(title.parentElement).breakInside != "avoid") found.push("parted: " + title.textContent)
	if (![...document.querySelectorAll(".matrix th")].some(th => th.textContent == "specificity") || !document.querySelector(".chart h2")) found.push("incomplete")
	return found.slice(0, 5)
})()`

func reportFitsA4AndATablet(ctx context.Context, t *testing.T) {
	defer func() { _, _ = chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{}) }() // the tab is shared
	for _, count := range []int{2, 6, 20} {
		var classes []string
		for i := range count {
			classes = append(classes, fmt.Sprint("adenocarcinoma_left_lower_lobe_T", i))
		}
		var page strings.Builder
		path := filepath.Join(t.TempDir(), "report.html")
		if err := errors.Join(tested(classes...).Write(&page), os.WriteFile(path, []byte(page.String()), 0o600), chromedp.Do(ctx, chromedp.Navigate("file://"+path))); err != nil {
			t.Fatal(err)
		}
		for media, width := range map[string]int64{"screen": 768, "print": 687} { // A4, within its margins
			_, emulating := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Media: media})
			sizing := chromedp.Do(ctx, chromedp.EmulateViewport(width, 1000))
			found, err := chromedp.Run(ctx, chromedp.Evaluate[[]string](faults))
			if err := errors.Join(emulating, sizing, err); err != nil || len(found) > 0 {
				t.Errorf("with %d classes, in %s: %q, %v", count, media, found, err)
			}
		}
	}
}
