package query

import (
	"testing"

	"consilium/aggregate"
)

func TestAMotionGivesTheCommandThatSignsIt(t *testing.T) {
	member := aggregate.Member{Name: "St Mary"}
	for want, motion := range map[string]aggregate.Motion{
		"resume":                         {Kind: aggregate.Resume},
		"rollback 3 --pause":             {Kind: aggregate.Rollback, Number: 3, Pause: true},
		"set train.lr=0.1":               {Kind: aggregate.Set, Setting: "train.lr=0.1"},
		"study start nodules":            {Kind: aggregate.Begin, Setting: "nodules"},
		"members add CARD":               {Kind: aggregate.Add, Member: member},
		"members remove 'St Mary'":       {Kind: aggregate.Remove, Member: member},
		"members replace 'St Mary' CARD": {Kind: aggregate.Replace, Member: member},
	} {
		if got := DescribeMotion(aggregate.Pending{Motion: motion}, "", 4).Command; got != "consilium "+want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
