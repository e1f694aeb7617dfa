package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// licenceFile matches a path within a module. The Go fonts, which gonum/plot embeds, have their terms in a README.
var licenceFile = regexp.MustCompile(`(?i)(^|[/_])(licen[cs]es?|copying|notice|patents)\b|^font/gofont/ttfs/README$`)

// copyLicences gathers those of Go and of each module that a target's program links, with its fonts and data.
func copyLicences(folder, target string) error {
	modules, err := goFor(target, "list", "-deps", "-f",
		"{{if .Standard}}go {{.Root}}{{else if not .Module.Main}}{{.Module.Path}} {{.Module.Dir}}{{end}}", program).Output()
	if err != nil {
		return err
	}
	found := map[string]int{}
	for line := range strings.Lines(string(modules)) {
		module, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
		if module == "" || found[module] > 0 {
			continue
		}
		err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && (entry.Name() == "testdata" || entry.Name() == "cmd"):
				return fs.SkipDir
			case entry.IsDir() || !licenceFile.MatchString(path) || filepath.Ext(path) == ".go":
				return nil
			}
			found[module]++
			return copyFile(filepath.Join(folder, module, path), filepath.Join(dir, path))
		})
		if err != nil || found[module] == 0 {
			return cmp.Or(err, fmt.Errorf("%s has no licence file; find its terms before shipping it", module))
		}
	}
	return nil
}
