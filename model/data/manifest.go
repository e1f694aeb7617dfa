package data

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// listManifest finds the files that each row of a CSV file or a workbook names, and gives them its class.
func listManifest(ctx context.Context, manifest string, o Options) (*listing, error) {
	m, found, err := locateManifest(ctx, manifest, o)
	if err != nil {
		return nil, err
	}
	if err := m.label(found); err != nil {
		return nil, fmt.Errorf("%s %w", manifest, err)
	}
	m.listing.sort()
	return m.listing, nil
}

func locateManifest(ctx context.Context, manifest string, o Options) (m manifestListing, found []locatedRow, _ error) {
	if o.Layout != "" {
		return m, nil, fmt.Errorf("%s is a manifest, whose columns give the classes and patients; leave out --layout, or name a folder", manifest)
	}
	read := readCSV
	if isWorkbook(manifest) {
		read = readWorkbook
	}
	t, err := read(manifest, o)
	if err != nil {
		return m, nil, fmt.Errorf("%s %w", manifest, err)
	}
	t.rows = slices.DeleteFunc(t.rows, func(r row) bool { return o.excludes(r.path) })
	m = manifestListing{listing: newListing(), finder: newFinder(manifest, o.Cache), manifest: manifest, headings: t.labels, options: o}
	m.listing.warnings = t.warnings
	if found, err = m.locate(ctx, t.rows); err != nil {
		return m, nil, fmt.Errorf("%s %w", manifest, err)
	}
	return m, found, nil
}

func isWorkbook(name string) bool { return hasExtension(name, ".xlsx", ".xlsm") }

// A manifestListing is a listing in the making. Its errors read on from the manifest's name.
type manifestListing struct {
	listing  *listing
	finder   *finder
	manifest string
	headings []string // of the label columns
	options  Options
}

// A locatedRow is a row with its files.
type locatedRow struct {
	*row
	files  []string
	folder string // if the row names one
}

// locate returns the rows that have files, and lists the others as lost.
func (m manifestListing) locate(ctx context.Context, rows []row) (found []locatedRow, err error) {
	kept := func(names []string) []string { return slices.DeleteFunc(slices.Clone(names), m.options.excludes) }
	// An id such as 3 may fit both a folder and the third slice of another, so the sheet as a whole decides.
	matches, byFolder := make([]match, len(rows)), false
	for i, r := range rows {
		if matches[i], err = m.finder.find(ctx, r.path); err != nil {
			return nil, err
		}
		byFolder = byFolder || len(kept(matches[i].folders)) > 0 && len(kept(matches[i].files)) != 1
	}
	lose := func(path, reason string, args ...any) {
		m.listing.lost = append(m.listing.lost, Skipped{path, fmt.Sprintf(reason, args...)})
	}
	for i, r := range rows {
		names, isFolder := matches[i].files, byFolder && matches[i].folders != nil
		if isFolder {
			names = matches[i].folders
		}
		if folders := kept(matches[i].folders); m.options.Private && len(folders) == 0 {
			names, isFolder = matches[i].files, false
		} else if m.options.Private && !byFolder { // one more row could make it a folder
			names = append(folders, names...)
		}
		switch names = kept(names); {
		case len(names) > 1:
			return nil, fmt.Errorf("line %d: %q could be %s or %s; give its path, or leave one out with --exclude", r.line, r.path, names[0], names[1])
		case cleanCell(r.path) == ".":
			lose(m.manifest, "line %d names no file", r.line)
		case matches[i].files == nil && matches[i].folders == nil:
			lose(r.path, "line %d names it, and %s", r.line, m.finder.whyNot(r.path))
		case len(names) == 0:
		case isFolder:
			files, unlisted, err := m.finder.below(ctx, names[0])
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", r.line, err)
			}
			if m.listing.lost = append(m.listing.lost, unlisted...); len(files) == 0 {
				lose(r.path, "line %d names this folder, which holds no files", r.line)
			}
			found = append(found, locatedRow{&rows[i], kept(files), names[0]})
		default:
			found = append(found, locatedRow{row: &rows[i], files: names})
		}
	}
	return slices.DeleteFunc(found, func(r locatedRow) bool { return len(r.files) == 0 }), nil
}

// label lists each file once, with the class of its rows, and sets aside those that have none.
func (m manifestListing) label(rows []locatedRow) error {
	read := readLabels
	if m.options.Multilabel {
		read = m.listing.labelFindings
	}
	labels, err := read(m.headings, rows, m.options)
	if err != nil {
		return err
	}
	type group struct {
		class string
		part  part
	}
	l, first, folders := m.listing, map[string]int{}, map[group]int{}
	for i, r := range rows {
		if r.folder != "" {
			folders[group{labels[i].class, splitNamed(r.split)}]++
		}
	}
	for i, r := range rows {
		if labels[i].lack != "" {
			continue
		}
		if r.site == "" && m.options.SiteColumn != "" {
			return fmt.Errorf("line %d has nothing in the column %q; fill it in, or choose another --split", r.line, m.options.SiteColumn)
		}
		t := tags{class: labels[i].name, patient: patientKey(r.patient), site: key(r.site), report: r.report, part: splitNamed(r.split)}
		if err := r.checkCase(m.options); err != nil {
			return err
		}
		t.bag = cmp.Or(key(r.caseID), r.folder)
		// A folder is one patient's series, unless it holds its whole class.
		if folders[group{labels[i].class, t.part}] > 1 || m.options.Multilabel {
			t.series = r.folder
		}
		for _, t.name = range r.files {
			switch j, twice := first[t.name]; {
			case !twice && len(l.originals) == maxImages:
				return errTooManyImages
			case !twice:
				first[t.name], l.originals = i, append(l.originals, original{path: m.finder.path(t.name), tags: t})
			case labels[j].class != labels[i].class && m.options.Multilabel:
				return fmt.Errorf("lines %d and %d give %s other findings, by its folder and by its name; keep one of them", rows[j].line, r.line, t.name)
			case labels[j].class != labels[i].class:
				return repeatedRows(rows[j].line, r.line, t.name, labels[j].name, labels[i].name)
			case patientKey(rows[j].patient) != t.patient || splitNamed(rows[j].split) != t.part:
				return fmt.Errorf("line %d gives %s another patient or split than line %d; keep one of them", r.line, t.name, rows[j].line)
			}
		}
	}
	return m.setAside(rows, labels, first)
}

// setAside lists the files that no row has given a class. They are no loss: sheets leave labels open on purpose.
func (m manifestListing) setAside(rows []locatedRow, labels []label, listed map[string]int) error {
	l, counts, firstLine := m.listing, map[lack]int{}, map[lack]int{}
	for i, r := range rows {
		for _, name := range r.files {
			if _, has := listed[name]; !has {
				why := labels[i].lack
				if counts[why]++; counts[why] == 1 {
					firstLine[why] = r.line
				}
				listed[name], l.strays = i, append(l.strays, Skipped{m.finder.path(name), fmt.Sprintf("line %d gives it %s", r.line, why)})
			}
		}
	}
	for _, why := range []lack{blank, missing, uncertain, unticked} {
		if counts[why] == 0 {
			continue
		}
		if len(l.originals) == 0 {
			return fmt.Errorf("gives no image a class, and line %d gives %s; name another --label-column, or %s", firstLine[why], why, why.remedy())
		}
		l.warnings = append(l.warnings, fmt.Sprintf("Left out for %s: %s, as on line %d. To use them, %s (in site.toml: class_map).",
			why, images(counts[why]), firstLine[why], why.remedy()))
	}
	return nil
}
