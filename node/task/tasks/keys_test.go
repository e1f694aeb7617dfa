package tasks

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"consilium/node/charter"
)

var update = flag.Bool("update", false, "write docs/keys.md anew")

const keysPage = "../../../docs/keys.md"

const keysIntroduction = `# Charter keys

<!-- Generated: go test ./node/task/tasks -run TestTheKeysPageIsCurrent -update -->

Set a key with ` + "`--set KEY=VALUE`" + `. The tables give its default for the first model of each task. A dash means that the key has no effect there, and is refused.
*Motion* says whether ` + "`consilium set`" + ` can change it in a running federation.

` + "`simulate`" + ` takes a classifier's ` + "`model.size` and `model.channels`" + ` from the data. Pretrained weights decide the normalisation, and an exported model
also its size and preprocessing. [Other defaults follow from other keys](#defaults-that-follow-from-other-keys). No default replaces a key that is set.
`

func configured(t *testing.T, assignments ...string) *charter.Settings {
	t.Helper()
	s := Defaults()
	if _, err := Configure(&s, assignments...); err != nil {
		t.Fatal(err)
	}
	return &s
}

func keyTables(t *testing.T) string {
	header, last := []string{"Key"}, "no table"
	var tasks []*charter.Settings
	for _, kind := range List {
		header, tasks = append(header, "`"+kind.Models[0].Name+"`"), append(tasks, configured(t, "model.name="+kind.Models[0].Name))
	}
	header = append(header, "Motion", "Meaning", "Takes")
	// Keys lists the fixed keys first, so a table's keys lie apart.
	all := Keys(tasks[0])
	table := func(key charter.Setting) string { return key.Key[:max(0, strings.Index(key.Key, "."))] }
	slices.SortStableFunc(all, func(a, b charter.Setting) int { return strings.Compare(table(a), table(b)) })

	var page strings.Builder
	row := func(cells ...string) { fmt.Fprintf(&page, "| %s |\n", strings.Join(cells, " | ")) }
	for _, key := range all {
		if table(key) != last {
			if last = table(key); last != "" {
				fmt.Fprintf(&page, "\n## %s\n", last)
			}
			page.WriteString("\n")
			row(header...)
			row(slices.Repeat([]string{"---"}, len(header))...)
		}
		cells := []string{"`" + key.Key + "`"}
		for _, s := range tasks {
			own := Keys(s)[slices.IndexFunc(Keys(s), func(other charter.Setting) bool { return other.Key == key.Key })]
			switch probe := (charter.Setting{Owner: key.Owner}); {
			case CheckUse(s, probe) != nil:
				cells = append(cells, "–")
			case own.Value == "":
				cells = append(cells, "empty")
			default:
				cells = append(cells, "`"+own.Value+"`")
			}
		}
		row(append(cells, map[bool]string{true: "yes", false: "no"}[key.Movable], key.Meaning, key.Takes)...)
	}
	return page.String()
}

func followingDefaults(t *testing.T) string {
	const weights = "model.init=FILE"
	cases := [][]string{
		{"exchange.codec=lowrank"}, {"train.optimiser=sgd"}, {weights}, {"privacy.epsilon=2"}, {"privacy.epsilon=2", weights},
		{"data.unit=case"}, {"data.unit=case", weights},
	}
	for _, m := range List[0].Models {
		cases = append(cases, []string{"model.name=" + m.Name})
	}
	page := "\n## Defaults that follow from other keys\n\n| With | The defaults become |\n| --- | --- |\n"
	usual := Keys(configured(t))
	for _, assignments := range cases {
		var changed []string
		for i, key := range Keys(configured(t, assignments...)) {
			if assignment := key.Key + "=" + key.Value; key.Value != usual[i].Value && !slices.Contains(assignments, assignment) {
				changed = append(changed, assignment)
			}
		}
		if changed != nil {
			page += fmt.Sprintf("| `%s` | `%s` |\n", strings.Join(assignments, "`, `"), strings.Join(changed, "`, `"))
		}
	}
	return page
}

func TestTheKeysPageIsCurrent(t *testing.T) {
	want := keysIntroduction + keyTables(t) + followingDefaults(t)
	if *update {
		if err := os.WriteFile(keysPage, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(keysPage); err != nil || strings.ReplaceAll(string(got), "\r\n", "\n") != want {
		t.Errorf("docs/keys.md is out of date (%v); run 'go test ./node/task/tasks -run %s -update'", err, t.Name())
	}
}

// A field with no key could not be set or checked, and a key with no field would panic.
func TestEveryFieldHasOneKey(t *testing.T) {
	var fields, declared []string
	var walk func(prefix string, table reflect.Type)
	walk = func(prefix string, table reflect.Type) {
		for field := range table.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
			if prefix == "" && field.Type.Kind() == reflect.Struct {
				walk(name+".", field.Type)
			} else {
				fields = append(fields, prefix+name)
			}
		}
	}
	walk("", reflect.TypeFor[charter.Settings]())
	declared = []string{"external.values", "external.means"} // which are read from the trainer's model
	for _, key := range Keys(new(Defaults())) {
		declared = append(declared, key.Key)
	}
	slices.Sort(fields)
	if slices.Sort(declared); !slices.Equal(fields, declared) {
		t.Errorf("the fields are\n%v\nand the keys\n%v", fields, declared)
	}
}

func TestEveryModelsSizesAreInTheKeysRange(t *testing.T) {
	for _, m := range Models() {
		for _, size := range []int{m.MinSize, m.MaxSize} {
			if _, err := Set(new(Defaults()), fmt.Sprint("model.size=", size)); err != nil && size != 0 {
				t.Errorf("%s: %v", m.Name, err)
			}
		}
	}
}

func TestAKeyThatDoesNotApplyIsRefused(t *testing.T) {
	for assignments, want := range map[string]string{
		"model.name=external model.size=32":                  "has no effect on an external model; set that in the trainer",
		"model.name=external report.beams=2":                 "or set model.name=vit_gpt2",
		"model.name=vit_gpt2 decision.rule=balanced":         "decision.rule has no effect on vit_gpt2",
		"model.name=vit_gpt2 augment.flip=none":              "augment.flip has no effect on vit_gpt2",
		"preprocess.transformer_normalise=imagenet":          "only on hvr18 and hsd121",
		"privacy.epsilon=2 privacy.epsilon=none":             `cannot be "none"`,
		"privacy.epsilon=0":                                  "a number above 0",
		"model.name=external privacy.epsilon=none":           "",
		"model.name=vit_gpt2 train.optimiser=sgd":            "",
		"model.name=external decision.rule=sensitivity:0.95": "",
	} {
		_, err := Configure(new(Defaults()), strings.Fields(assignments)...)
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", assignments, err, want)
		}
	}
}
