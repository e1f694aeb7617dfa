package data

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"testing"

	"github.com/xuri/excelize/v2"
)

func fillSheet(t *testing.T, book *excelize.File, sheet string) {
	must(book.NewSheet(sheet))
	for i, cells := range [][]any{
		{"path", "label", "patient"}, {0, "bénin", 123456789012}, {"scans/001.png", "bénin", 123456789012}, {"002", "malin", "P2"}, {3, "malin", 1234},
	} {
		check(t, book.SetSheetRow(sheet, fmt.Sprint("A", i+1), &cells))
	}
}

func workbookBytes(t *testing.T, edit func(*excelize.File)) []byte {
	book := excelize.NewFile()
	fillSheet(t, book, "Sheet1")
	edit(book)
	return must(book.WriteToBuffer()).Bytes()
}

func workbookFile(t *testing.T, contents []byte) string {
	return filepath.Join(tree{"labels.xlsx": contents}.with("scans", 4).write(t), "labels.xlsx")
}

// withSheetXML edits the first sheet as excelize would not.
func withSheetXML(contents []byte, edit func([]byte) []byte) []byte {
	var edited bytes.Buffer
	to := zip.NewWriter(&edited)
	for _, file := range must(zip.NewReader(bytes.NewReader(contents), int64(len(contents)))).File {
		part := must(io.ReadAll(must(file.Open())))
		if file.Name == "xl/worksheets/sheet1.xml" {
			part = edit(part)
		}
		must(must(to.Create(file.Name)).Write(part))
	}
	must(0, to.Close())
	return edited.Bytes()
}

func TestEveryWayOfKeepingAWorkbookGivesTheSameData(t *testing.T) {
	const sheet = "Sheet1"
	format := func(id int) func(*excelize.File) {
		return func(book *excelize.File) {
			check(t, book.SetCellStyle(sheet, "C2", "C5", must(book.NewStyle(&excelize.Style{NumFmt: id}))))
		}
	}
	for name, edit := range map[string]func(*excelize.File){
		"clean": func(*excelize.File) {},
		"a title, a margin and a gap": func(book *excelize.File) {
			check(t, book.InsertRows(sheet, 4, 2))
			check(t, book.InsertRows(sheet, 1, 3))
			check(t, book.InsertCols(sheet, "A", 1))
			check(t, book.SetCellValue(sheet, "B1", "Cases"))
			check(t, book.MergeCell(sheet, "B1", "D1"))
		},
		"merged cells": func(book *excelize.File) {
			check(t, book.MergeCell(sheet, "C2", "C3"))
			check(t, book.MergeCell(sheet, "B4", "B5"))
		},
		"scientific ids":          format(11),
		"grouped ids":             format(3),
		"a note beside the table": func(book *excelize.File) { check(t, book.SetCellValue(sheet, "F3", "ask again")) },
		"a cover, and a hidden copy": func(book *excelize.File) {
			fillSheet(t, book, "old")
			check(t, book.SetSheetVisible("old", false))
			must(book.NewSheet("Read me"))
			check(t, book.MoveSheet("Read me", sheet))
		},
	} {
		t.Log(name)
		src := open(t, workbookFile(t, workbookBytes(t, edit)), Options{Size: 4})
		equal(t, name, described(src.All), []string{"scans/000.png bénin 123456789012", "scans/001.png bénin 123456789012", "scans/002.png malin p2", "scans/003.png malin 1234"})
		equal(t, name+" skipped", src.Skipped, []Skipped{})
	}
}

func TestASheetIsChosenByName(t *testing.T) {
	path := workbookFile(t, workbookBytes(t, func(book *excelize.File) {
		fillSheet(t, book, "Second read")
		check(t, book.SetCellValue("Second read", "B2", "malin"))
	}))
	named := func(sheet string) Options { return Options{Size: 4, Arrangement: Arrangement{Sheet: sheet}} }
	equal(t, "the second sheet", open(t, path, named("second read")).All.Counts(), []int{1, 3})
	refused(t, path, Options{}, `each of the sheets ["Sheet1" "Second read"]; name one with --sheet`)
	refused(t, path, named("third"), `has no sheet "third", only ["Sheet1" "Second read"]`)
	refused(t, path, mapped(Columns{"finding"}), `sheet "Sheet1" line 1 has no column "finding"`)
	refused(t, manifestFile(t, cleanManifest), named("a"), "is no workbook")
	refused(t, filepath.Dir(path), named("a"), "is no workbook")
}

func TestWorkbooksThatCannotBeRead(t *testing.T) {
	clean := workbookBytes(t, func(*excelize.File) {})
	var locked bytes.Buffer
	check(t, excelize.NewFile().Write(&locked, excelize.Options{Password: "secret"}))
	formula := workbookBytes(t, func(book *excelize.File) { check(t, book.SetCellValue("Sheet1", "B3", 99)) })
	for _, c := range []struct {
		want     string
		contents []byte
	}{
		{"is damaged, or is no .xlsx", clean[:len(clean)/2]},
		{"is damaged, or is no .xlsx", []byte(cleanManifest)},
		{"is damaged, or is no .xlsx", withSheetXML(clean, func(xml []byte) []byte { return xml[:bytes.Index(xml, []byte(`<row r="4"`))] })},
		{"has a password", locked.Bytes()},
		{"unpacks to more than the limit", withSheetXML(clean, func([]byte) []byte { return make([]byte, maxWorkbookBytes) })},
		{"line 3 has a formula with no value", withSheetXML(formula, func(xml []byte) []byte { return bytes.Replace(xml, []byte("<v>99</v>"), []byte("<f>B2</f><v/>"), 1) })},
	} {
		refused(t, workbookFile(t, c.contents), Options{}, c.want)
	}
}
