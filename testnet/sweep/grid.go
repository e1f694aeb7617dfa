package sweep

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"consilium/testnet"
)

const maxPoints, maxSeeds = 1000, 1000

// A Choice is one value of a varied key.
type Choice struct{ Key, Value string }

func (c Choice) String() string { return c.Key + "=" + c.Value }

// A point has one choice for each varied key.
type point struct {
	number     int // from 1
	choices    []Choice
	simulation testnet.Options
	scores     map[int64]scores // by seed
	ranks      map[string]int   // by metric
}

func (p *point) label() string {
	var parts []string
	for _, choice := range p.choices {
		parts = append(parts, choice.String())
	}
	return strings.Join(parts, ", ")
}

// Check finds the mistakes in the options that need no call to Resolve.
func (o Options) Check() error {
	_, err := o.grid()
	return err
}

// grid lists every combination of values, with the last key changing fastest.
func (o Options) grid() ([][]Choice, error) {
	if len(o.Vary) == 0 {
		return nil, errors.New("nothing is varied; add --vary KEY=V1,V2, as in --vary exchange.density=0.1,1")
	}
	if o.Seeds < 1 || o.Seeds > maxSeeds {
		return nil, fmt.Errorf("a sweep cannot have %d seeds; give --seeds from 1 to %d", o.Seeds, maxSeeds)
	}
	grid := [][]Choice{nil}
	for i, text := range o.Vary {
		key, values, err := parseVary(text)
		same := func(other string) bool { return testnet.KeyOf(other) == key }
		switch {
		case err != nil:
			return nil, err
		case key == "seed":
			return nil, errors.New("every point runs over the same seeds; use --seeds N, and --seed for the first")
		case slices.ContainsFunc(o.Vary[:i], same):
			return nil, fmt.Errorf("%s is varied twice; give all its values to one --vary", key)
		case slices.ContainsFunc(o.Fixed, same):
			return nil, fmt.Errorf("%s is both varied and given one value; drop that value, or choose another --vary", key)
		case len(grid)*len(values) > maxPoints:
			return nil, fmt.Errorf("the grid has over %d points; vary fewer values", maxPoints)
		}
		var wider [][]Choice
		for _, choices := range grid {
			for _, value := range values {
				wider = append(wider, append(slices.Clone(choices), Choice{key, value}))
			}
		}
		grid = wider
	}
	return grid, nil
}

// parseVary reads KEY=V1,V2. The values are a row of CSV, so quotes guard a comma in one.
func parseVary(text string) (key string, values []string, err error) {
	_, list, _ := strings.Cut(text, "=")
	reader := csv.NewReader(strings.NewReader(list))
	reader.TrimLeadingSpace = true
	rows, err := reader.ReadAll()
	if key = testnet.KeyOf(text); key == "" || err != nil || len(rows) != 1 {
		return "", nil, fmt.Errorf(`cannot vary %q; write KEY=V1,V2, with double quotes around a value that holds a comma`, text)
	}
	for _, value := range rows[0] {
		values = append(values, strings.TrimSpace(value))
	}
	return key, values, nil
}

// resolve checks every point before any has run.
func (o Options) resolve() (points []*point, err error) {
	grid, err := o.grid()
	if err != nil {
		return nil, err
	}
	for i, choices := range grid {
		p := &point{number: i + 1, choices: choices, scores: map[int64]scores{}, ranks: map[string]int{}}
		if p.simulation, err = o.Resolve(choices); err != nil {
			return nil, fmt.Errorf("at %s: %w", p.label(), err)
		}
		if p.simulation.Settings.Seed > math.MaxInt64-int64(o.Seeds-1) {
			return nil, errors.New("the seeds would pass the largest there is; give a lower --seed")
		}
		for _, earlier := range points {
			if reflect.DeepEqual(earlier.simulation, p.simulation) {
				return nil, fmt.Errorf("%s and %s are the same simulation; give each value once", earlier.label(), p.label())
			}
		}
		points = append(points, p)
	}
	return points, nil
}
