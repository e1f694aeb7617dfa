// Command release builds Consilium's archives, with their checksums. Run it at the top of a checkout:
//
//	go run ./cmd/release --out dist
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	program    = "consilium/cmd/consilium"
	allTargets = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64"
)

// shipped go beside the program, at the paths that the docs give.
var shipped = []string{"README.md", "docs", "model/external/python"}

func main() {
	out := flag.String("out", "dist", "the folder to write, which must not exist")
	targets := flag.String("targets", allTargets, "the systems to build for")
	flag.Parse()
	if err := release(*out, strings.Split(*targets, ",")); err != nil {
		log.Fatal(err)
	}
}

func release(out string, targets []string) error {
	if err := os.Mkdir(out, 0o777); err != nil {
		return fmt.Errorf("%w; give --out a new folder", err)
	}
	var sums bytes.Buffer
	for _, target := range targets {
		name, archive, err := build(target)
		if err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
		if err := os.WriteFile(filepath.Join(out, name), archive, 0o666); err != nil {
			return err
		}
		fmt.Fprintf(io.MultiWriter(&sums, os.Stdout), "%x  %s\n", sha256.Sum256(archive), name)
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums.Bytes(), 0o666)
}

func build(target string) (name string, archive []byte, err error) {
	system, cpu, _ := strings.Cut(target, "/")
	scratch, err := os.MkdirTemp("", "release")
	if err != nil {
		return "", nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	name = fmt.Sprintf("consilium-%s-%s", system, cpu)
	folder := filepath.Join(scratch, name)
	if err := errors.Join(copyShipped(folder), copyLicences(filepath.Join(folder, "licences"), target)); err != nil {
		return "", nil, err
	}
	if err := goFor(target, "build", "-trimpath", "-o", folder, program).Run(); err != nil {
		return "", nil, err
	}
	if system == "windows" {
		archive, err = zipped(os.DirFS(scratch))
		return name + ".zip", archive, err
	}
	archive, err = tarred(os.DirFS(scratch))
	return name + ".tar.gz", archive, err
}

func goFor(target string, args ...string) *exec.Cmd {
	system, cpu, _ := strings.Cut(target, "/")
	cmd := exec.Command("go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+cpu), os.Stderr
	return cmd
}

func copyFile(to, from string) error {
	contents, err := os.ReadFile(from)
	return errors.Join(err, os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, contents, 0o644))
}

// copyShipped takes only what git tracks, so that nothing left lying in the checkout is published.
func copyShipped(folder string) error {
	tracked, err := exec.Command("git", append([]string{"ls-files", "-z"}, shipped...)...).Output()
	if err != nil || len(tracked) == 0 {
		return errors.Join(err, errors.New("git lists no docs here; run this at the top of a clone"))
	}
	for path := range strings.SplitSeq(strings.TrimRight(string(tracked), "\x00"), "\x00") {
		if err := copyFile(filepath.Join(folder, path), path); err != nil {
			return err
		}
	}
	return nil
}

func zipped(files fs.FS) ([]byte, error) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	err := errors.Join(w.AddFS(files), w.Close())
	return archive.Bytes(), err
}

func tarred(files fs.FS) ([]byte, error) {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	w := tar.NewWriter(compressed)
	err := errors.Join(w.AddFS(files), w.Close(), compressed.Close())
	return archive.Bytes(), err
}
