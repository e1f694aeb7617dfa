package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"consilium/model/privacy"
	"consilium/node/admin"
)

func privacyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "privacy --noise SIGMA --rate Q --steps T --delta D",
		Short: "Work out the ε of DP-SGD, or the noise for an ε",
		Long:  "Work out the ε of DP-SGD with Poisson sampling, by Rényi accounting. With --epsilon in place of --noise, work out the noise.",
		Args:  noArguments,
	}
	var m privacy.Mechanism
	flags, asJSON := cmd.Flags(), jsonFlag(cmd)
	flags.Float64Var(&m.Noise, "noise", 0, "the noise's deviation, as a multiple of the clip")
	flags.Float64Var(&m.Rate, "rate", 0, "a patient's chance to be in a step")
	flags.IntVar(&m.Steps, "steps", 0, "the number of steps")
	epsilon, delta := flags.Float64("epsilon", 0, "the ε to find the noise for"), flags.Float64("delta", 1e-5, "δ")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		switch {
		case flags.Changed("noise") == flags.Changed("epsilon"):
			err = errors.New("one of --noise and --epsilon gives the other; name just one")
		case flags.Changed("epsilon"):
			m.Noise, err = privacy.NoiseFor(*epsilon, *delta, m.Rate, m.Steps)
		}
		if err == nil {
			*epsilon, err = m.Epsilon(*delta)
		}
		if err != nil {
			return usageError(err)
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"epsilon": *epsilon, "delta": *delta, "noise": m.Noise, "rate": m.Rate, "steps": m.Steps})
		}
		fmt.Fprintf(cmd.OutOrStdout(), "ε = %.4g at δ = %g, with noise %.5g, rate %g and %d steps.\n", *epsilon, *delta, m.Noise, m.Rate, m.Steps)
		return nil
	}
	return cmd
}

func describeSpending(s admin.Spending) string {
	b := s.Budget
	if b == nil {
		return "off"
	}
	return fmt.Sprintf("on: ε = %.3f spent of the %g accepted, at δ = %g, for each %s; %d of %d rounds are charged",
		*s.Epsilon, b.Epsilon, b.Delta, cmp.Or(b.Unit, "patient or image"), b.RoundsCharged, b.Rounds)
}
