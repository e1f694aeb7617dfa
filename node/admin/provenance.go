package admin

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"strings"

	"consilium/model/data"
	"consilium/model/head"
	"consilium/model/lineage"
	"consilium/model/metrics"
	"consilium/node/charter"
)

// Provenance is how the chosen model came about.
type Provenance struct {
	// Studies end with this one.
	Studies lineage.Lineage `json:"studies"`
	// Flow is of this site's images, as the study last used them.
	Flow *data.Flow `json:"flow"`
	// Census has each class's training images at all sites. Under privacy both counts are of patients, and noised.
	Census     []data.Count     `json:"census"`
	Validation *metrics.Metrics `json:"validation"`
	// Trains is false for a head that is fitted with no rounds. Adjusted says that training took the classes' priors into account.
	Trains     bool `json:"trains"`
	Adjusted   bool `json:"adjusted"`
	Refitted   bool `json:"refitted"`
	Calibrated bool `json:"calibrated"`
	// Decision is for one class among several, and Detectors are for several findings.
	Decision  *head.Decision  `json:"decision"`
	Detectors []head.Detector `json:"detectors,omitempty"`
}

// Version is this program's. The Go tool stamps it from the repository's tag or commit.
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

// Makes reports whether the study makes a model.
func (r Report) Makes() bool { return r.Status.Kind != charter.Evaluate && !r.Counts() }

// Counts reports whether the study is a census.
func (r Report) Counts() bool { return r.Status.Kind == charter.Census }

// readsImages is false where a trainer splits and prepares them.
func (r Report) readsImages() bool { return r.Settings["preprocess.window"] != "" }

// Methods says in words what the software did.
func (r Report) Methods() Table {
	t := Table{Name: "methods", Title: "Methods", Rows: [][]string{{"step", "what was done"}}}
	rows := [][]string{{"software", "Consilium " + Version() + ", with secure aggregation among the members and no server."}}
	switch {
	case r.Makes():
		rows = append(rows, [][]string{
			{"partitions", r.partitions()},
			{"preprocessing", r.preprocessing()},
			{"initialisation", r.initialisation()},
			{"training", r.training()},
			{"class imbalance", r.imbalance()},
			{"calibration", r.calibration()},
			{"decision rule", r.rule()},
		}...)
	case !r.Counts():
		rows = append(rows, [][]string{
			{"model", r.initialisation() + " They were scored unchanged, with the file's own calibration and decision rule."},
			{"partitions", "None. Patients whom a site knows to have trained or validated the model were left out. A trainer scored its test cases."},
			{"preprocessing", r.preprocessing()},
		}...)
	}
	for _, row := range append(rows, []string{"uncertainty", r.uncertainty()}) {
		if row[1] != "" {
			t.Rows = append(t.Rows, row)
		}
	}
	return t
}

func (r Report) partitions() string {
	if !r.readsImages() || len(r.Studies) == 0 {
		return "Each site's trainer divided its own data. The authors must say how."
	}
	own := r.Studies[len(r.Studies)-1]
	text := fmt.Sprintf("By patient, within each site. Unless the data names its splits, a hash of the patient's id with the seed %d holds out %.3g%% for validation and %.3g%% for the test. "+
		"An image with no id is split on its own.", own.Seed, 100*cmp.Or(own.Validation, data.DefaultShare), 100*cmp.Or(own.Test, data.DefaultShare))
	if len(r.Studies) > 1 {
		text += " No patient who trained or validated the starting model is tested on."
	}
	return text
}

func (r Report) preprocessing() string {
	if !r.readsImages() {
		return "Each site's trainer prepared its own images. The authors must say how."
	}
	s := r.Settings
	text := fmt.Sprintf("Images of over 8 bits were shown in the window %q. Each was stretched to %s by %[2]s pixels with %s channels, by an antialiased bilinear filter, with no crop",
		s["preprocess.window"], s["model.size"], s["model.channels"])
	if s["model.channels"] == "1" {
		text = strings.Replace(text, "1 channels", "1 channel", 1)
	}
	if clip := s["preprocess.clahe"]; clip != "0" {
		text += ", equalised by CLAHE with the limit " + clip
	}
	return text + fmt.Sprintf(", and normalised by %q. Files that could not be read or had no label were excluded, and nothing was imputed.", s["preprocess.normalise"])
}

func (r Report) initialisation() string {
	if r.Settings["model.init"] == "" {
		return fmt.Sprintf("Random weights, from the seed %s.", r.Settings["seed"])
	}
	text := "The weights in " + r.Settings["model.init"]
	for i := len(r.Studies) - 2; i >= 0; i-- {
		text += fmt.Sprintf(", from the study %q (%.12s)", r.Studies[i].Name, r.Studies[i].ID)
	}
	return text + "."
}

func (r Report) training() string {
	var sentences []string
	if r.Trains {
		chosen := "the last"
		if r.BestRound == r.Status.ChosenRound {
			chosen = "the best on validation"
		}
		sentences = append(sentences, fmt.Sprintf("%d rounds of %s, with the settings below. The model is that of round %d, %s.",
			r.Status.Round, r.Settings["strategy.name"], r.Status.ChosenRound, chosen))
	}
	if r.Refitted {
		sentences = append(sentences, "The last layer was fitted from sums over all sites' training images.")
	}
	return strings.Join(append(sentences, "It is one model, and no ensemble. The test images had no say in it."), " ")
}

func (r Report) imbalance() string {
	if r.Trains && r.Adjusted {
		return "No image was resampled. In training, each site added the log of its classes' shares to the logits."
	}
	return ""
}

func (r Report) calibration() string {
	switch {
	case r.Calibrated:
		return "A scale and an offset for each class were fitted on the validation images. The probabilities hold at this study's prevalence."
	case len(r.Classes) > 0:
		return "The probabilities were not calibrated."
	}
	return ""
}

func (r Report) rule() string {
	switch d := r.Decision; {
	case len(r.Detectors) == len(r.Classes) && len(r.Classes) > 0:
		var thresholds []string
		for i, detector := range r.Detectors {
			thresholds = append(thresholds, fmt.Sprintf("%s %.4g", r.Classes[i], detector.Threshold))
		}
		return "Each finding is named above a probability of its own, fixed before the test: " + strings.Join(thresholds, ", ") + "."
	case len(r.Classes) == 0:
		return ""
	case d == nil || d.Check(len(r.Classes)) != nil:
		return "The likeliest class is named."
	case d.Threshold > 0:
		return fmt.Sprintf("%s is named from a probability of %.4g, which was chosen on the validation images for %s, before the test.", r.Classes[d.Class], d.Threshold, d.Rule)
	}
	return "The class whose probability is highest against its prevalence is named. That was fixed before the test."
}

func (r Report) uncertainty() string {
	if r.Status.Test == nil || r.Status.Test.Patients == nil {
		return ""
	}
	return fmt.Sprintf("95%% intervals are Wilson's, with the variance of a jackknife that leaves out one patient at a time, which for the AUC is DeLong's. "+
		"They need %d patients, and cover the choice of patients, but not of sites or of the seed.", metrics.LeastPatients)
}

// Caveats are the limits of this study in particular.
func (r Report) Caveats() (sentences []string) {
	if r.Status.Test != nil && r.Makes() && len(r.external()) == 0 {
		sentences = append(sentences, "The test is internal: its patients are from sites that trained. It does not show how the model does at another hospital.")
	}
	if r.Flow != nil && r.Flow.Unidentified > 0 {
		sentences = append(sentences, fmt.Sprintf("%d images %s have no patient id. If a patient has several, the scores are too good and the intervals too narrow.", r.Flow.Unidentified, r.flowOf()))
	}
	return append(sentences, "No score is given by sex, age or any other group. At a site, 'consilium evaluate --by COLUMN' gives those.")
}
