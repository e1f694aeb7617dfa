package admin

// Checklist has every item of TRIPOD+AI (Collins and others 2024) and of CLAIM (its update of 2024), by topic.
// It sends to the authors whatever this report lacks.
func (r Report) Checklist() Table {
	const authors = "the authors"
	in := func(present bool, section string) string {
		if present {
			return section
		}
		return authors
	}
	test, flow, prevalence := r.Status.Test, r.FlowTable(), r.Prevalence()
	return Table{
		Name: "checklist", Title: "Reporting checklist", Note: "The items are those of TRIPOD+AI and of CLAIM 2024. Software cannot know those that are left to the authors.",
		Rows: [][]string{
			{"topic", "TRIPOD+AI", "CLAIM", "given by"},
			{"Preprocessing and missing data", "7, 11, 12b", "9, 12", in(r.readsImages(), "Methods")},
			{"Partitions, and the level at which they are disjoint", "12a", "19, 20", in(r.readsImages(), "Methods")},
			{"The model, its software, initialisation, training and selection", "9a, 12c, 12g, 22", "22 to 27", in(r.readsImages() && r.Makes(), "Methods, Settings and the exported file")},
			{"Class imbalance, the output and its threshold", "13, 15", "", in(r.readsImages() && r.Makes(), "Methods")},
			{"Flow of files and patients", "20a", "35", in(flow.Rows != nil, "From files to patients")},
			{"Cases of each class in each partition", "21", "", in(len(prevalence.Rows) > 1, "Classes")},
			{"Metrics, with intervals and calibration", "12e, 23a", "28, 29, 32, 37, 38", in(test != nil && test.Patients != nil, "By patient")},
			{"Differences among the sites", "12d, 23b", "", in(len(r.published()) > 0, "By site")},
			{"External testing", "16, 20c", "33", in(len(r.external()) > 0, "By site")},
			{"Explanations", "", "31", in(lastProbed(r.History), "The curves of faithfulness")},
			{"Title, abstract, background, aims and design", "1 to 4", "1 to 6", authors},
			{"Data sources, dates, setting, eligibility and treatments", "5, 6", "7, 8, 10", authors},
			{"Acquisition protocol and de-identification", "9b, 9c", "11, 13", authors},
			{"Reference standard, annotators, blinding and their agreement", "8", "14 to 18", authors},
			{"Why this sample size", "10", "21", authors},
			{"Demographics, subgroups and fairness", "14, 20b", "36", authors},
			{"Robustness, failure analysis and any updating of the model", "12f, 24", "30, 39", authors},
			{"Ethics, consent, registration and patients' involvement", "17, 18d, 19", "34", authors},
			{"Funding, conflicts, protocol, and sharing of data and code", "18a to 18c, 18e, 18f", "42 to 44", authors},
			{"Interpretation, limitations and use in practice", "25 to 27", "40, 41", authors},
		},
	}
}

func lastProbed(history []Round) bool {
	for _, round := range history {
		if round.Faithfulness != nil {
			return true
		}
	}
	return false
}
