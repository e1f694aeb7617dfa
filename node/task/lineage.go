package task

import (
	"fmt"
	"slices"

	"consilium/model/data"
	"consilium/model/lineage"
	"consilium/node/charter"
)

// StudyOf is a charter as its models name it. The ID is its hash without the members' keys, so that a simulation writes the same file each time.
func StudyOf(c *charter.Charter) lineage.Study {
	keyless := *c
	keyless.Members = slices.Clone(c.Members)
	for i, m := range c.Members {
		keyless.Members[i] = charter.Member{Name: m.Name}
	}
	return lineage.Study{Name: c.StudyName(), ID: fmt.Sprintf("%.16x", keyless.Hash()), Rule: splitRule(&c.Settings)}
}

func splitRule(s *charter.Settings) data.Rule {
	shares := data.Shares{Validation: s.Data.Validation, Test: s.Data.Test}
	return data.Rule{Seed: uint64(s.Seed), Shares: shares, Window: s.Preprocess.Window}
}

// NamesNoStudy is the warning for one of the first release's exports.
const NamesNoStudy = "The model names no study, as those of the first release do not, so who trained it is not known. " +
	"If these patients did, only the seed of that run holds them out."

// Split has the options split as a run with these settings would, where there is no home to remember anything.
// The files in model.init must be named by their paths.
func Split(s *charter.Settings, o *data.Options) (warnings []string, err error) {
	var ancestors lineage.Lineage
	for _, path := range s.InitFiles() {
		file, err := lineage.Read(path)
		if err != nil {
			return nil, err
		}
		if ancestors = ancestors.With(file.Lineage...); file.Architecture != "" && file.Lineage == nil {
			warnings = []string{NamesNoStudy}
		}
	}
	ancestors.Then(lineage.Study{Rule: splitRule(s)}).Split(o, nil)
	o.Private = s.Private()
	return warnings, nil
}
