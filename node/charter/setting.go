package charter

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
)

// None is the Blank of a key that is off. Typing it clears nothing, so that privacy cannot be turned off by a slip.
const None = "none"

// A Setting declares one key. Its field in Settings is the one with that TOML name.
type Setting struct {
	Key     string `json:"key"`
	Value   string `json:"value"` // as In found it
	Takes   string `json:"takes"`
	Meaning string `json:"meaning"`
	// Movable says that a motion can change it in a running federation.
	Movable bool `json:"movable"`

	Default string `json:"-"`
	// Blank is the word for a key that the file leaves out.
	Blank string `json:"-"`
	// Owner is the group of keys, or the task, that it belongs to. With none, it applies to every task.
	Owner string `json:"-"`
	// Needs, if set, says why the other keys leave this one with no effect.
	Needs func(*Settings) error `json:"-"`

	valid func(field reflect.Value) bool
}

// Whole declares a whole number in a range.
func Whole(key string, usual, low, high int64, meaning string) Setting {
	return Setting{
		Key: key, Default: fmt.Sprint(usual), Takes: fmt.Sprintf("a whole number from %d to %d", low, high), Meaning: meaning,
		valid: func(field reflect.Value) bool { return low <= field.Int() && field.Int() <= high },
	}
}

// Number declares a number in a range.
func Number(key string, usual, low, high float64, meaning string) Setting {
	return Checked(key, usual, fmt.Sprintf("a number from %g to %g", low, high), func(x float64) bool { return low <= x && x <= high }, meaning)
}

// Wait declares a Duration.
func Wait(key string, usual time.Duration, meaning string) Setting {
	inRange := func(d Duration) bool { return time.Second <= d.Value && d.Value <= 720*time.Hour }
	return Checked(key, Duration{usual}, "a duration such as 30s or 2h, from 1s to 720h", inRange, meaning)
}

// Choice declares one of a list of values.
func Choice[T comparable](key string, usual T, choices []T, meaning string) Setting {
	var names []string
	for _, choice := range choices {
		names = append(names, fmt.Sprint(choice))
	}
	return Checked(key, usual, "one of: "+strings.Join(names, ", "), func(value T) bool { return slices.Contains(choices, value) }, meaning)
}

// Checked declares a key whose field has the type T. With no function, any value is valid.
func Checked[T any](key string, usual T, takes string, valid func(T) bool, meaning string) Setting {
	return Setting{
		Key: key, Default: fmt.Sprint(usual), Takes: takes, Meaning: meaning,
		valid: func(field reflect.Value) bool { return valid == nil || valid(field.Interface().(T)) },
	}
}

// Taking words the key's range anew.
func (k Setting) Taking(takes string) Setting { k.Takes = takes; return k }

// Of gives the key its Owner.
func (k Setting) Of(owner string) Setting { k.Owner = owner; return k }

// Or gives the key its Blank.
func (k Setting) Or(blank string) Setting { k.Blank = blank; return k }

// In returns the key with its value in these settings, in its one spelling.
func (k Setting) In(s *Settings) Setting {
	field, absent := s.field(k.Key)
	if k.Value = fmt.Sprint(field); absent && k.Blank != "" {
		k.Value = k.Blank
	}
	return k
}

// Reset gives the key its default.
func (k Setting) Reset(s *Settings) {
	field, _ := s.field(k.Key)
	_ = parse(field, k.Default) // it reads its own spelling
}

// field finds a key's field, and says whether a file would leave it out.
func (s *Settings) field(key string) (field reflect.Value, absent bool) {
	field = reflect.ValueOf(s).Elem()
	for _, step := range paths[key] {
		field = field.Field(step.index)
		absent = absent || step.optional && field.IsZero()
	}
	return field, absent
}

type fieldStep struct {
	index    int
	optional bool
}

// paths lead from Settings to each key and table. A check of a charter follows hundreds.
var paths = pathsIn(reflect.TypeFor[Settings]())

func pathsIn(table reflect.Type) map[string][]fieldStep {
	found := map[string][]fieldStep{}
	for declared := range table.Fields() {
		name, optional := tomlName(declared)
		found[name] = []fieldStep{{declared.Index[0], optional}}
		if declared.Type.Kind() == reflect.Struct {
			for key, rest := range pathsIn(declared.Type) {
				found[name+"."+key] = slices.Concat(found[name], rest)
			}
		}
	}
	return found
}

func tomlName(field reflect.StructField) (name string, optional bool) {
	return strings.CutSuffix(field.Tag.Get("toml"), ",omitempty")
}

func parse(field reflect.Value, text string) (err error) {
	switch target := field.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		err = target.UnmarshalText([]byte(text))
	case *int:
		*target, err = strconv.Atoi(text)
	case *int64:
		*target, err = strconv.ParseInt(text, 10, 64)
	case *float64:
		*target, err = strconv.ParseFloat(text, 64)
	default:
		field.SetString(text)
	}
	return err
}

// unset puts the numbers that a file must hold out of range, so that a lost line is refused and not read as zero.
func unset(table reflect.Value) {
	for declared, value := range table.Fields() {
		switch _, optional := tomlName(declared); {
		case optional:
		case value.CanInt():
			value.SetInt(-1)
		case value.CanFloat():
			value.SetFloat(math.NaN())
		case value.Kind() == reflect.Struct:
			unset(value)
		}
	}
}

// Set applies one KEY=VALUE, and returns the key with its new value. After an error the settings are as they were.
func (s *Settings) Set(keys []Setting, assignment string) (Setting, error) {
	name, text, found := strings.Cut(assignment, "=")
	if !found {
		return Setting{}, fmt.Errorf("the setting %q has no value; write KEY=VALUE, as in train.lr=0.001", assignment)
	}
	name, text = strings.TrimSpace(name), strings.TrimSpace(text)
	i := slices.IndexFunc(keys, func(key Setting) bool { return key.Key == name })
	if i < 0 {
		return Setting{}, unknownKey(name, keys)
	}
	key, changed := keys[i], *s
	switch field, absent := changed.field(name); {
	case text != "" && text == key.Blank && (text != None || absent):
		field.SetZero()
	case parse(field, text) != nil || !key.valid(field):
		return Setting{}, fmt.Errorf("%s cannot be %q; give it %s", name, text, key.Takes)
	}
	*s = changed
	return key.In(s), nil
}

func unknownKey(name string, keys []Setting) error {
	name = name[:min(len(name), 100)]
	// The last word alone counts too, so that "lr" finds train.lr.
	distance := func(known string) int {
		last := known[strings.LastIndex(known, ".")+1:]
		return min(levenshtein.ComputeDistance(strings.ToLower(name), known), levenshtein.ComputeDistance(strings.ToLower(name), last))
	}
	var names []string
	for _, key := range keys {
		names = append(names, key.Key)
	}
	nearest := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	return fmt.Errorf("there is no setting %q; the nearest is %s (all: %s)", name, nearest, strings.Join(names, ", "))
}

// CheckRanges names every key that is out of range, unless a file may leave it out.
func (s *Settings) CheckRanges(keys []Setting) error {
	var problems []error
	for _, key := range keys {
		if field, absent := s.field(key.Key); !absent && !key.valid(field) {
			problems = append(problems, fmt.Errorf("%s is missing or out of range; give it %s", key.Key, key.Takes))
		}
	}
	return errors.Join(problems...)
}

// CheckTables refuses a table that a file could leave out, and that holds none of the model's keys.
func (s *Settings) CheckTables(used []Setting) error {
	for declared, value := range reflect.ValueOf(*s).Fields() {
		table, optional := tomlName(declared)
		if optional && !value.IsZero() && !slices.ContainsFunc(used, func(key Setting) bool { return strings.HasPrefix(key.Key+".", table+".") }) {
			return fmt.Errorf("it has a [%s] table, which has no effect on the model %s; delete the table", table, s.Model.Name)
		}
	}
	return nil
}
