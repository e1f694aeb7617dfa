package main

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"image"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"consilium/model"
	"consilium/model/data"
	"consilium/model/report/reporttest"
	"consilium/node/task/score"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0))) // scripts often wait for their nodes; -parallel overrides this
	testscript.Main(m, map[string]func(){"consilium": main, "consilium-toy": mainWithToy})
}

// Scripts give cnn_small 36 px where its head is fitted: it has 512 features there, and at 28 px 1,568, whose fit takes seconds.
func TestScripts(t *testing.T) { testscript.Run(t, scriptParams()) }

func scriptParams() testscript.Params {
	return testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GOGC", "200") // these heaps are small, and most commands brief
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"images": scriptImages, "weights": scriptWeights, "exits": scriptExits, "isjson": scriptIsJSON,
			"ports": scriptPorts, "occupy": scriptOccupy, "await": scriptAwait, "field": scriptField,
			"edit": scriptEdit, "damage": scriptDamage, "private": scriptPrivate, "tidy": scriptTidy, "browse": scriptBrowse, "page": scriptPage,
			"slices": scriptSlices, "volumes": scriptVolumes, "findings": scriptFindings, "alone": scriptAlone,
			"trainer": scriptTrainer, "writer": scriptWriter, "unpack": scriptUnpack, "agekey": scriptAgeKey,
		},
	}
}

// images DIR COUNT CLASS... writes COUNT noisy 48×40 PNGs to each DIR/CLASS, as 0.png, 1.png and so on.
// The first class has stripes that run across, the second stripes that run down, and later ones both. A class called dark has none.
func scriptImages(ts *testscript.TestScript, _ bool, args []string) {
	if len(args) < 3 {
		ts.Fatalf("usage: images DIR COUNT CLASS...")
	}
	count, err := strconv.Atoi(args[1])
	ts.Check(err)
	random := rand.New(rand.NewPCG(1, uint64(crc32.ChecksumIEEE([]byte(args[0])))))
	for label, class := range args[2:] {
		dir := filepath.Join(ts.MkAbs(args[0]), class)
		ts.Check(os.MkdirAll(dir, 0o777))
		for n := range count {
			img, shift := image.NewGray(image.Rect(0, 0, 48, 40)), random.IntN(12)
			for i := range img.Pix {
				across, down := (i/48+shift)/6%2, (i%48+shift)/6%2
				if class == "dark" {
					across, down = 0, 0
				}
				img.Pix[i] = uint8(150*[]int{across, down, across ^ down}[min(label, 2)] + random.IntN(100))
			}
			ts.Check(os.WriteFile(filepath.Join(dir, fmt.Sprintf("%d.png", n)), score.EncodePNG(img), 0o666))
		}
	}
}

// weights FILE DIR trains a small model on all the images in DIR.
func scriptWeights(ts *testscript.TestScript, _ bool, args []string) {
	ctx := context.Background()
	src, err := data.Open(ctx, ts.MkAbs(args[1]), data.Options{Size: 28})
	ts.Check(err)
	m, err := model.New(model.Spec{Name: "cnn", Size: 28, Channels: 1, Classes: src.All.Classes()}, 1)
	ts.Check(err)
	_, err = model.NewTrainer(m, src.All, model.Training{Epochs: 10, Batch: 4, Rounds: 1, LR: 1e-3, Seed: 1}).Round(ctx, 1, nil)
	ts.Check(err)
	var file bytes.Buffer
	ts.Check(m.Save(&file))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), file.Bytes(), 0o666))
}

// unpack FILE unpacks a zip file of testdata.
func scriptUnpack(ts *testscript.TestScript, _ bool, args []string) {
	archive, err := zip.OpenReader(filepath.Join("testdata", args[0]))
	ts.Check(err)
	ts.Check(errors.Join(os.CopyFS(ts.MkAbs("."), archive), archive.Close()))
}

// writer DIR writes the encoder and the vocabulary of a tiny model that drafts reports, and sets $INIT to their paths.
func scriptWriter(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.MkdirAll(ts.MkAbs(args[0]), 0o777))
	paths, err := reporttest.Files(ts.MkAbs(args[0]))
	ts.Check(err)
	ts.Setenv("INIT", strings.Join(paths, ","))
	ts.Setenv("ENCODER", paths[0])
}

// trainer FILE builds the trainer that needs no Python.
func scriptTrainer(ts *testscript.TestScript, _ bool, args []string) {
	if output, err := exec.Command("go", "build", "-o", ts.MkAbs(args[0]), "../../model/external/testdata/trainer").CombinedOutput(); err != nil {
		ts.Fatalf("%v\n%s", err, output)
	}
}

// exits STATUS COMMAND... runs a command that must end with that status.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// isjson FILE checks that a file, or stdout, holds exactly one JSON object.
func scriptIsJSON(ts *testscript.TestScript, _ bool, args []string) {
	var object map[string]any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &object))
}

func TestInterruptEndsWithOneLine(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var stdout, stderr strings.Builder
	status := execute(ctx, []string{"bench", "cnn", "--size", "28", "--seconds", "60"}, &stdout, &stderr)
	if status != 1 || stdout.String() != "" || stderr.String() != "consilium: interrupted\n" {
		t.Errorf("got status %d, output %q and errors %q", status, stdout.String(), stderr.String())
	}
}

func TestPlainKeepsNamesAsText(t *testing.T) {
	for name, want := range map[string]string{
		"bénin 肺 (1).png":     "bénin 肺 (1).png",
		"a\x1b[2J\tb\r\n":     `a\x1b[2J\tb\r\n`,
		"\u202egnp\u009b\xff": `\u202egnp\u009b` + "\uFFFD",
	} {
		if got := plain(name); got != want {
			t.Errorf("plain(%q) is %q, want %q", name, got, want)
		}
	}
}

// interrupter cancels once the output shows a finished round.
type interrupter struct {
	strings.Builder
	cancel func()
}

func (w *interrupter) Write(p []byte) (int, error) {
	if bytes.HasPrefix(p, []byte("round ")) {
		w.cancel()
	}
	return w.Builder.Write(p)
}

func quickSimulation(t *testing.T, flags ...string) []string {
	return append([]string{"simulate", "--sites=3", "--data", writeReported(t), "--set=model.name=cnn_small", "--set=model.size=36", "--set=explain.probe=1"}, flags...)
}

func TestInterruptedSimulationLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	out, stderr := filepath.Join(t.TempDir(), "run"), &interrupter{cancel: cancel}
	status := execute(ctx, quickSimulation(t, "--rounds=1000", "--out", out), io.Discard, stderr)
	if _, err := os.Stat(out); status != 1 || !strings.HasSuffix(stderr.String(), "\nconsilium: interrupted\n") || err == nil {
		t.Errorf("got status %d and errors %q; looking for --out gave %v", status, stderr.String(), err)
	}
}
