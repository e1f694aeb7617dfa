package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

const (
	// The ports lie below those that systems hand out by themselves, which another test could be given meanwhile.
	lowestPort, portBlock, portBlocks = 20000, 8, 1500
	awaitLimit                        = 3 * time.Minute
)

var (
	firstBlock  = rand.IntN(portBlocks)
	blocksTaken atomic.Int64
)

// ports sets $PORT1 to $PORT8 to free, consecutive TCP ports, and $ADDR1 to $ADDR8 to their multiaddrs.
func scriptPorts(ts *testscript.TestScript, _ bool, _ []string) {
	for range portBlocks {
		base, free := lowestPort+(firstBlock+int(blocksTaken.Add(1)))%portBlocks*portBlock, 0
		for ; free < portBlock; free++ {
			listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", base+free))
			if err != nil {
				break
			}
			ts.Check(listener.Close())
			ts.Setenv(fmt.Sprint("PORT", free+1), fmt.Sprint(base+free))
			ts.Setenv(fmt.Sprint("ADDR", free+1), fmt.Sprint("/ip4/127.0.0.1/tcp/", base+free))
		}
		if free == portBlock {
			return
		}
	}
	ts.Fatalf("no free ports")
}

// occupy PORT listens there until the script ends.
func scriptOccupy(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+args[0])
	ts.Check(err)
	ts.Defer(func() { _ = listener.Close() })
}

// await PATTERN COMMAND... repeats a command until its output matches, or with ! until it succeeds and does not.
func scriptAwait(ts *testscript.TestScript, negated bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	// Each try starts a process, which would take the processor from the nodes that it waits for.
	for start := time.Now(); ; time.Sleep(min(time.Second, 200*time.Millisecond+time.Since(start)/3)) {
		err := ts.Exec(args[1], args[2:]...)
		if err == nil && pattern.MatchString(ts.ReadFile("stdout")) != negated {
			return
		}
		if time.Since(start) > awaitLimit {
			ts.Fatalf("gave up waiting for %s (%v)", args[0], err)
		}
	}
}

// field VARIABLE KEY... sets a variable to the value under those keys and indices in the JSON on stdout.
func scriptField(ts *testscript.TestScript, _ bool, args []string) {
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &value))
	for _, key := range args[1:] {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[key]
		case []any:
			index, err := strconv.Atoi(key)
			ts.Check(err)
			value = parent[index]
		default:
			value = nil
		}
		if value == nil {
			ts.Fatalf("the JSON has no %s", key)
		}
	}
	ts.Setenv(args[0], fmt.Sprint(value))
}

// edit FILE PATTERN REPLACEMENT changes every match, and there must be one. The replacement may hold \r, \n and \uXXXX.
func scriptEdit(ts *testscript.TestScript, _ bool, args []string) {
	pattern, text := regexp.MustCompile("(?m)"+args[1]), ts.ReadFile(args[0])
	replacement, err := strconv.Unquote(`"` + strings.ReplaceAll(args[2], `"`, `\"`) + `"`)
	ts.Check(err)
	if !pattern.MatchString(text) {
		ts.Fatalf("%s has no %s", args[0], args[1])
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(pattern.ReplaceAllString(text, replacement)), 0o600))
}

// damage cut|flip GLOB drops the second half of each file, or flips a bit in its middle.
func scriptDamage(ts *testscript.TestScript, _ bool, args []string) {
	files, err := filepath.Glob(ts.MkAbs(args[1]))
	if err != nil || files == nil {
		ts.Fatalf("no file matches %s", args[1])
	}
	for _, file := range files {
		contents := []byte(ts.ReadFile(file))
		if args[0] == "cut" {
			contents = contents[:len(contents)/2]
		} else {
			contents[len(contents)/2] ^= 1
		}
		ts.Check(os.WriteFile(file, contents, 0o600))
	}
}

// private FILE... checks that only the owner can read the files. Windows has no such modes.
func scriptPrivate(ts *testscript.TestScript, _ bool, args []string) {
	for _, file := range args {
		info, err := os.Stat(ts.MkAbs(file))
		ts.Check(err)
		if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			ts.Fatalf("%s has mode %v", file, info.Mode())
		}
	}
}

// tidy checks that no command has left a scratch file or folder.
func scriptTidy(ts *testscript.TestScript, _ bool, _ []string) {
	ts.Check(filepath.WalkDir(ts.Getenv("WORK"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (strings.HasPrefix(entry.Name(), ".consilium-") || strings.HasPrefix(entry.Name(), ".restore-") || strings.HasPrefix(entry.Name(), ".upload-")) {
			err = fmt.Errorf("%s was left behind", path)
		}
		return err
	}))
}

// page URL PATH prints a part of the dashboard at a link, asked for as the page's script would.
func scriptPage(ts *testscript.TestScript, _ bool, args []string) {
	origin, token, _ := strings.Cut(args[0], "/?token=")
	request, err := http.NewRequest(http.MethodGet, origin+args[1], nil)
	ts.Check(err)
	request.Header.Set("Authorization", "Bearer "+token)
	part, err := http.DefaultClient.Do(request)
	ts.Check(err)
	_, err = io.Copy(ts.Stdout(), part.Body)
	ts.Check(errors.Join(err, part.Body.Close()))
}
