package model

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

func needPython(t testing.TB, modules ...string) {
	t.Helper()
	const find = "import importlib.util, sys; assert all(map(importlib.util.find_spec, sys.argv[1:]))"
	if exec.Command("python3", append([]string{"-c", find}, modules...)...).Run() != nil {
		t.Skip("this test needs python3 with", strings.Join(modules, " and "))
	}
}

// python is one process for all the tests. It ends when their exit closes its input.
var python = sync.OnceValues(func() (*json.Encoder, *json.Decoder) {
	cmd := exec.Command("python3", "-B", "testdata/serve.py")
	// A second thread mostly spins on such small batches, and in small pages the large models mostly fault.
	cmd.Env = append(os.Environ(), "OMP_NUM_THREADS=1", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1")
	jobs, answers := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		panic(err)
	}
	return json.NewEncoder(jobs), json.NewDecoder(answers)
})

// askPython calls a function in testdata, named as SCRIPT.JOB, and returns its result as JSON.
func askPython(t testing.TB, job string, paths ...string) []byte {
	t.Helper()
	jobs, answers := python()
	var answer struct {
		Result json.RawMessage
		Error  string
	}
	check(t, jobs.Encode(append([]string{job}, paths...)))
	if check(t, answers.Decode(&answer)); answer.Error != "" {
		t.Fatal(answer.Error)
	}
	return answer.Result
}
