package data

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

// maxWorkbookBytes is of a workbook once it is unpacked.
const maxWorkbookBytes = 128 << 20

// readWorkbook reads the sheet that is named, or else the one that has the columns. Its errors read on from the file's name.
func readWorkbook(path string, o Options) (*table, error) {
	// With the two limits equal, no patient's id is unpacked into a temporary file.
	book, err := excelize.OpenFile(path, excelize.Options{UnzipSizeLimit: maxWorkbookBytes, UnzipXMLSizeLimit: maxWorkbookBytes})
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("cannot be read (%s); check its permissions", cause(err))
	case err != nil && isCompoundFile(path):
		return nil, errors.New("has a password, or is in Excel's old format; save it as an .xlsx with no password")
	case err != nil && strings.Contains(err.Error(), "unzip size"): // which has no type
		return nil, fmt.Errorf("unpacks to more than the limit of %d MiB; save its sheet as CSV UTF-8 and name that", maxWorkbookBytes>>20)
	case err != nil:
		return nil, damagedWorkbook(err)
	}
	defer book.Close() //nolint:errcheck // only read
	sheet, header, err := chooseSheet(book, o)
	if err != nil {
		return nil, err
	}
	t, err := o.newTable(header, sheetLines(book, sheet, header.number))
	if err != nil {
		return nil, fmt.Errorf("sheet %q %w", sheet, err)
	}
	return t, nil
}

// isCompoundFile knows the container of an .xls and of an encrypted .xlsx, which excelize reports as a bad zip.
func isCompoundFile(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close() //nolint:errcheck // only read
	var magic [4]byte
	_, err = file.ReadAt(magic[:], 0)
	return err == nil && string(magic[:]) == "\xd0\xcf\x11\xe0"
}

func damagedWorkbook(err error) error {
	return fmt.Errorf("is damaged, or is no .xlsx workbook (%w); save it again as one, or name it .csv if it is text", err)
}

func chooseSheet(book *excelize.File, o Options) (sheet string, header line, err error) {
	all := book.GetSheetList()
	sheets := slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		visible, _ := book.GetSheetVisible(name) // fails for a name that the workbook lacks
		return o.Sheet == "" && !visible || o.Sheet != "" && !strings.EqualFold(tidy(name), tidy(o.Sheet))
	})
	if len(all) == 0 {
		return "", line{}, damagedWorkbook(errors.New("it has no sheets"))
	} else if len(sheets) == 0 {
		return "", line{}, fmt.Errorf("has no sheet %q, only %.40q; name one with --sheet", o.Sheet, all)
	}
	var fitting []string
	var unfit error
	for _, name := range sheets {
		var top []line
		for l, err := range storedLines(book, name) {
			if err != nil {
				return "", line{}, err
			}
			if l.number > maxTitleLines {
				break
			}
			top = append(top, l)
		}
		if found, err := o.findHeader(top); err == nil {
			fitting, header = append(fitting, name), found
		} else if unfit == nil || errors.Is(unfit, errEmpty) {
			unfit = fmt.Errorf("sheet %q %w", name, err)
		}
	}
	switch {
	case len(fitting) > 1:
		return "", line{}, fmt.Errorf("has the columns in each of the sheets %.40q; name one with --sheet, or put their rows in one", fitting)
	case fitting != nil:
		return fitting[0], header, nil
	case o.Sheet == "" && len(all) > 1:
		return "", line{}, fmt.Errorf("%w. --sheet chooses among %.40q", unfit, all)
	}
	return "", line{}, unfit
}

// storedLines gives every row of a sheet, with its cells as Excel shows them.
func storedLines(book *excelize.File, sheet string) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		rows, err := book.Rows(sheet)
		for number := 1; err == nil && rows.Next(); number++ {
			var cells []string
			if cells, err = rows.Columns(); err == nil && !yield(line{number: number, cells: cells}, nil) {
				return
			}
		}
		if err == nil {
			err = rows.Error()
		}
		if err != nil {
			yield(line{}, damagedWorkbook(err))
		}
	}
}

// dressedNumber matches a number that its format has rounded or grouped, as no id or file name is written.
var dressedNumber = regexp.MustCompile(`^\d(\.\d+)?E\+\d+$|^\d{1,3}(,\d{3})+(\.0+)?$`)

// sheetLines gives the rows below the header. A cell that is merged over several rows counts in each.
func sheetLines(book *excelize.File, sheet string, header int) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		merged, err := mergedCells(book, sheet)
		if err != nil {
			yield(line{}, damagedWorkbook(err))
			return
		}
		type span struct{ column, last int }
		starting, carried := map[int][]span{}, map[span]string{}
		for _, m := range merged {
			column, first, _ := excelize.CellNameToCoordinates(m.GetStartAxis()) // GetMergeCells has parsed both
			_, last, _ := excelize.CellNameToCoordinates(m.GetEndAxis())
			starting[first] = append(starting[first], span{column - 1, last})
		}
		for l, err := range storedLines(book, sheet) {
			if err == nil && l.number <= header {
				continue
			}
			for i, shown := range l.cells {
				l.cells[i] = cellValue(book, sheet, i+1, l.number, shown)
			}
			for _, s := range starting[l.number] {
				carried[s] = l.cell(s.column)
			}
			for s, value := range carried {
				l.cells = append(l.cells, make([]string, max(0, s.column+1-len(l.cells)))...)
				if l.cells[s.column] = value; s.last <= l.number {
					delete(carried, s)
				}
			}
			if !yield(l, err) {
				return
			}
		}
	}
}

// mergedCells parses the whole sheet, which takes many times the memory of reading it by rows, and so only where
// cells are merged or a sheet is cut short. Reading by rows would stop at the cut in silence.
func mergedCells(book *excelize.File, sheet string) ([]excelize.MergeCell, error) {
	for name, part := range book.Pkg.Range {
		name, _ := name.(string)
		if xml, _ := part.([]byte); strings.HasPrefix(strings.ToLower(name), "xl/worksheets/") && hasExtension(name, ".xml") &&
			(bytes.Contains(xml, []byte("mergeCell")) || !bytes.HasSuffix(bytes.TrimSpace(xml), []byte("worksheet>"))) {
			return book.GetMergeCells(sheet, true)
		}
	}
	return nil, nil
}

// cellValue is what a cell shows, unless that hides digits or a formula that was never calculated.
func cellValue(book *excelize.File, sheet string, column, row int, shown string) string {
	if shown != "" && !dressedNumber.MatchString(shown) {
		return shown
	}
	name, _ := excelize.CoordinatesToCellName(column, row)
	if shown != "" {
		raw, _ := book.GetCellValue(sheet, name, excelize.Options{RawCellValue: true}) // the cell has just been read
		return cmp.Or(raw, shown)
	}
	if formula, _ := book.GetCellFormula(sheet, name); formula != "" {
		if kind, _ := book.GetCellType(sheet, name); kind != excelize.CellTypeFormula { // the type of a result that is text, even none
			return uncalculated
		}
	}
	return ""
}
