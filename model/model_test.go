package model

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"
)

func testSpec(size, channels int) Spec {
	return Spec{Name: "cnn", Size: size, Channels: channels, Classes: []string{"normal", "benign", "malignant"}}
}

func testModel(t testing.TB, size, channels int) *Model {
	t.Helper()
	m, err := New(testSpec(size, channels), 1)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func expectError(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "; ") {
		t.Errorf("got %v, want an error with %q and a next step", err, cause)
	}
}

func expectNear(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance) {
			t.Fatalf("%s[%d] = %g, want %g", what, i, got[i], want[i])
		}
	}
}

// Sites agree on the state's hash, so its order and its first values can never change.
func TestInitialStateIsPinned(t *testing.T) {
	m, hash := testModel(t, 28, 1), sha256.New()
	var table []string
	for _, tensor := range m.Tensors() {
		table = append(table, fmt.Sprintf("{%s %d %t}", tensor.Name, tensor.Len, tensor.Statistic))
	}
	fmt.Fprint(hash, table)
	if err := binary.Write(hash, binary.LittleEndian, m.State()); err != nil {
		t.Fatal(err)
	}
	const want = "f8ed3c81a74e1e7e211db7777bd28714e69e96a5806e46dc7924c98fce355cb5"
	if got := fmt.Sprintf("%x", hash.Sum(nil)); got != want {
		t.Errorf("the hash is %s, want %s", got, want)
	}
}

func TestTensorsCoverTheState(t *testing.T) {
	m, total := testModel(t, 64, 3), 0
	for _, tensor := range m.Tensors() {
		total += tensor.Len
		if tensor.Statistic != strings.Contains(tensor.Name, "running") {
			t.Errorf("%+v is wrongly marked", tensor)
		}
	}
	const channels = 32 + 64 + 128 + 256
	const parameters = 9*(3*32+32*64+64*128+128*256) + 2*channels + 257*128 + 129*3
	if m.Parameters() != parameters || total != parameters+2*channels || total != len(m.State()) {
		t.Errorf("%d parameters, %d values in tensors, %d in the state", m.Parameters(), total, len(m.State()))
	}
	expectError(t, m.SetState(m.State()[1:]), "values")
}

func TestNewRefusesBadSpecs(t *testing.T) {
	two := []string{"a", "b"}
	for cause, spec := range map[string]Spec{
		"one of cnn":    {Name: "cnm", Size: 28, Channels: 1, Classes: two},
		"size is 27":    {Name: "cnn", Size: 27, Channels: 1, Classes: two},
		"size is 1025":  {Name: "cnn", Size: 1025, Channels: 1, Classes: two},
		"channels is 2": {Name: "cnn", Size: 28, Channels: 2, Classes: two},
		"classes is 1":  {Name: "cnn", Size: 28, Channels: 1, Classes: two[:1]},
		"repeated":      {Name: "cnn", Size: 28, Channels: 1, Classes: []string{"a", "a"}},
	} {
		_, err := New(spec, 1)
		expectError(t, err, cause)
	}
}
