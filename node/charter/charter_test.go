package charter_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"consilium/aggregate"
	"consilium/node/charter"
	"consilium/node/task/tasks"
)

// pinned is the hash of testdata/charter-1.toml. If it changes, every running federation is renamed.
const pinned = "95221ab28e695873dfa2ff1af0e37832b8ec92019aeb11a90b92101dd2c38be1"

func sample(t testing.TB, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func read(t testing.TB, text string) (*charter.Charter, error) {
	path := filepath.Join(t.TempDir(), "charter.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return tasks.ReadCharter(path)
}

func mustRead(t testing.TB, text string) *charter.Charter {
	t.Helper()
	c, err := read(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestHashCoversOnlyTheMeaning(t *testing.T) {
	clean := sample(t, "charter-1.toml")
	tables := strings.Split(clean, "\n\n")
	slices.Reverse(tables[1:])
	replace := func(pattern, with string) string { return regexp.MustCompile(pattern).ReplaceAllString(clean, with) }
	variants := map[string]string{
		"BOM and CRLF":           "\uFEFF" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"comments":               replace(`\n`, " # agreed\n"),
		"key order":              replace(`(name = .*\n)(signing_key = .*\n)`, "$2$1"),
		"table and member order": strings.Join(tables, "\n\n"),
		"other quotes":           replace(`'`, `"`),
		"other spellings":        strings.NewReplacer("0.002", "2e-3", "2h0m0s", "120m", "abab", "ABAB").Replace(clean),
		"other addresses":        replace(`addresses = .*`, "addresses = ['/dns4/moved.example/tcp/443/wss']"),
		"an invitation":          clean + "\n[[contacts]]" + strings.Replace(sample(t, "card-1.toml"), "format = 1", "", 1),
	}
	if got := fmt.Sprintf("%x", mustRead(t, clean).Hash()); got != pinned {
		t.Errorf("the hash is %s", got)
	}
	for name, text := range variants {
		if got := fmt.Sprintf("%x", mustRead(t, text).Hash()); got != pinned || text == clean {
			t.Errorf("%s: the hash is %s, and the text changed: %v", name, got, text != clean)
		}
	}
}

// A setting that the hash missed would let two sites train differently under one name.
func TestHashCoversEveryValue(t *testing.T) {
	c := mustRead(t, sample(t, "charter-1.toml"))
	c.Proposal = new(charter.Proposal)
	before := c.Hash()
	var change func(path string, v reflect.Value)
	change = func(path string, v reflect.Value) {
		saved := reflect.New(v.Type()).Elem()
		saved.Set(v)
		switch {
		case v.Kind() == reflect.Struct:
			for field, value := range v.Fields() {
				if !slices.Contains([]string{"Format", "Contacts", "Vouched", "Addresses"}, field.Name) {
					change(path+"."+field.Name, value)
				}
			}
			return
		case v.Kind() == reflect.Pointer:
			change(path, v.Elem())
			return
		case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
			change(path, v.Index(v.Len()-1))
			return
		case v.CanInt():
			v.SetInt(v.Int() + 1)
		case v.CanUint():
			v.SetUint(v.Uint() + 1)
		case v.CanFloat():
			v.SetFloat(v.Float() + 1)
		case v.Kind() == reflect.Bool:
			v.SetBool(!v.Bool())
		default:
			v.SetString(v.String() + "x")
		}
		if c.Hash() == before {
			t.Errorf("%s is no part of the hash", path)
		}
		v.Set(saved)
	}
	change("charter", reflect.ValueOf(c).Elem())
}

func TestBadChartersAreNamed(t *testing.T) {
	clean := sample(t, "charter-1.toml")
	for _, c := range []struct{ from, to, want string }{
		{"format = 1", "format = 2\nnovelty = 1", "install a newer release"},
		{"protocol = 1", "protocol = 99", "names protocol 99"},
		{"'north'", "'EAST'", "two members are named"},
		{strings.Repeat("22", 32), strings.Repeat("11", 32), "have the same key"},
		{strings.Repeat("cd", 32), strings.Repeat("ab", 32), "have the same key"},
		{strings.Repeat("cd", 32), strings.Repeat("00", 32), "lacks a sound signing_key or sealing_key"},
		{strings.Repeat("22", 32), "2222", "64 hexadecimal digits"},
		{"'north'", `"north\u001b[2J"`, "cannot name a site"},
		{"/tcp/4710'", "/udp/4710'", "not an address that a site can use"},
		{"'normal', ", "", "the classes must be"},
		{"'normal'", "'pneumonia'", "the classes must be"},
		{"min_sites = 3", "min_sites = 2", "exchange.min_sites is missing or out of range"},
		{"min_sites = 3", "min_sites = 4", "that makes 3 members"},
		{"lr = 0.002", "lr = nan", "train.lr is missing or out of range"},
		{"turn = 5.0\n", "", "augment.turn is missing"},
		{"seed = 7\n", "", "seed is missing"},
		{"'north'", `"Ho\u0302pital Sud"`, "two members are named"},
		{"batch = 32\n", "", "train.batch is missing"},
		{"batch = 32", "bach = 32", `line 19: a charter has no key "train.bach"`},
		{"'1m0s'", "60", "missing unit"},
	} {
		if _, err := read(t, strings.Replace(clean, c.from, c.to, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q: got %v, want %q", c.to, err, c.want)
		}
	}
}

func TestNewNamesClassesAsFoldersAreRead(t *testing.T) {
	members := mustRead(t, sample(t, "charter-1.toml")).Members
	c, err := tasks.NewCharter(tasks.Defaults(), []string{"be\u0301nin", " malin "}, members)
	if err != nil || !slices.Equal(c.Classes, []string{"bénin", "malin"}) {
		t.Errorf("got %q and %v", c.Classes, err)
	}
}

func TestMotionsAmendACopy(t *testing.T) {
	c := mustRead(t, sample(t, "charter-1.toml"))
	newcomer, err := charter.ReadCard(filepath.Join("testdata", "card-1.toml"))
	if err != nil {
		t.Fatal(err)
	}
	remove := aggregate.Motion{Kind: aggregate.Remove, Member: aggregate.Member{Name: "east"}}
	after, err := tasks.Amend(c,
		aggregate.Motion{Kind: aggregate.Add, Member: newcomer.Keys()}, remove,
		aggregate.Motion{Kind: aggregate.Extend, Number: 5}, aggregate.Motion{Kind: aggregate.Set, Setting: "train.batch=8"})
	if err != nil || after.Rounds != 35 || after.Train.Batch != 8 || len(after.Members) != 3 || !slices.Contains(after.Keyring(), newcomer.Keys()) {
		t.Errorf("got %+v and %v", after, err)
	}
	if fmt.Sprintf("%x", c.Hash()) != pinned {
		t.Error("the founding charter changed")
	}
	if _, err := tasks.Amend(c, remove); err == nil {
		t.Error("two members make a federation")
	}
}

func TestSet(t *testing.T) {
	for _, m := range tasks.Models() {
		usual := tasks.Defaults()
		if _, err := tasks.Configure(&usual, "model.name="+m.Name); err != nil {
			t.Fatal(err)
		}
		for _, key := range tasks.Used(&usual) {
			s := usual
			if _, err := tasks.Set(&s, key.Key+"="+key.Value); err != nil || s != usual {
				t.Errorf("%s: %s=%s does not give the default: %v", m.Name, key.Key, key.Value, err)
			}
		}
	}
	for assignment, want := range map[string]string{" train.lr = 5e-4 ": "0.0005", "exchange.dropout_after=90s": "1m30s", "rounds=+07": "7"} {
		if key, err := tasks.Set(new(tasks.Defaults()), assignment); err != nil || key.Value != want {
			t.Errorf("%q gives %q and %v, want %q", assignment, key.Value, err, want)
		}
	}
	for assignment, want := range map[string]string{
		"rounds": "write KEY=VALUE", "round=3": "the nearest is rounds", "LR=1": "the nearest is train.lr", "train.lr=0,1": "a number from",
		"train.lr=NaN": "a number from", "rounds=1.5": "a whole number", "model.channels=2": "1 (grey) or 3", "exchange.round_timeout=30": "such as 30s",
	} {
		s := tasks.Defaults()
		if _, err := tasks.Set(&s, assignment); err == nil || !strings.Contains(err.Error(), want) || s != tasks.Defaults() {
			t.Errorf("%q gives %v, want %q and no change", assignment, err, want)
		}
	}
}

// Whatever is accepted must be the same charter once it is written again, as join does.
func FuzzRead(f *testing.F) {
	f.Add(sample(f, "charter-1.toml"))
	f.Add(sample(f, "card-1.toml"))
	f.Fuzz(func(t *testing.T, text string) {
		c, err := read(t, text)
		if err != nil {
			return
		}
		path := filepath.Join(t.TempDir(), "again.toml")
		if err := c.Write(path); err != nil {
			t.Fatal(err)
		}
		if again, err := tasks.ReadCharter(path); err != nil || again.Hash() != c.Hash() {
			t.Errorf("%+v became %+v: %v", c, again, err)
		}
	})
}

func FuzzDecodeCard(f *testing.F) {
	f.Add([]byte(sample(f, "card-1.toml")))
	f.Add([]byte("\xff\xfef\x00"))
	f.Fuzz(func(t *testing.T, text []byte) {
		m, err := charter.DecodeCard(bytes.NewReader(text))
		if err != nil {
			return
		}
		path := filepath.Join(t.TempDir(), "card.toml")
		if err := m.WriteCard(path); err != nil {
			t.Fatal(err)
		}
		if again, err := charter.ReadCard(path); err != nil || again.Keys() != m.Keys() || !slices.Equal(again.Addresses, m.Addresses) {
			t.Errorf("%+v became %+v: %v", m, again, err)
		}
	})
}

func TestATrainersTableIsRefusedForABuiltInModel(t *testing.T) {
	if _, err := read(t, sample(t, "charter-1.toml")+"\n[external]\nmeans = 'dice=0:1'\n"); err == nil || !strings.Contains(err.Error(), "delete the table") {
		t.Errorf("got %v", err)
	}
}

func TestEveryLostLineIsRefused(t *testing.T) {
	clean := sample(t, "charter-1.toml")
	settings, _, _ := strings.Cut(clean, "[[members]]")
	for line := range strings.Lines(settings) {
		if !strings.Contains(line, " = ") || strings.HasPrefix(line, "init = ''") {
			continue
		}
		if _, err := read(t, strings.Replace(clean, line, "", 1)); err == nil {
			t.Errorf("a charter without %q was read", line)
		}
	}
}
