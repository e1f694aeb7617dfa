package admin

import (
	"fmt"
	"strings"

	"consilium/node/charter"
)

// The states of a study.
const (
	Proposed = "proposed"
	Running  = "running"
	Done     = "done"
	Declined = "declined"
)

// Study is one study of the consortium, as this site has heard of it.
type Study struct {
	Name       string   `json:"name"`
	Kind       string   `json:"kind"`
	State      string   `json:"state"`
	Why        string   `json:"why"`        // one that has not begun stands as it does
	Federation string   `json:"federation"` // its charter's hash
	Classes    []string `json:"classes"`
	Proposer   string   `json:"proposer"`
	About      string   `json:"about"` // in the proposer's words

	Accepted       []string `json:"accepted"`
	Declined       []string `json:"declined"`
	WaitingFor     []string `json:"waiting_for"`
	AwaitsThisSite bool     `json:"awaits_this_site"`
}

// Answer is an admin's word on a study. To accept, the site's part in it must have been drafted in the home.
type Answer struct {
	Study    charter.Key `json:"study"`    // its charter's hash
	Proposal string      `json:"proposal"` // or the charter of a new one
	Accept   bool        `json:"accept"`
}

// Answered is a study after this site's answer, and the images that the site brings to it.
type Answered struct {
	Study
	Images  Images    `json:"images"`
	Earlier *Composed `json:"same_patients"`
}

// Composed is the privacy that several studies have spent on patients whom they share. ε and δ add up.
type Composed struct {
	Epsilon float64  `json:"epsilon"`
	Delta   float64  `json:"delta"`
	Studies []string `json:"studies"`
	// WithoutPrivacy are the studies of those patients that no ε bounds.
	WithoutPrivacy []string `json:"without_privacy"`
}

func (c Composed) String() string {
	text := "No study has spent a privacy budget on these patients yet."
	if len(c.Studies) > 0 {
		text = fmt.Sprintf("On these patients, this site has spent ε = %.3f at δ = %.3g in all, in: %s.", c.Epsilon, c.Delta, strings.Join(c.Studies, ", "))
	}
	if len(c.WithoutPrivacy) > 0 {
		text += " No ε bounds what they gave to: " + strings.Join(c.WithoutPrivacy, ", ") + "."
	}
	return text
}
