package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// checkRepeats refuses two values for a flag that holds one, of which pflag would keep the last in silence.
// A charter key may be set again, as scripts layer their settings, and gets a warning.
func checkRepeats(cmd *cobra.Command, args []string) error {
	if cmd.DisableFlagParsing { // as in tab completion
		return nil
	}
	flags := pflag.NewFlagSet(cmd.Name(), pflag.ContinueOnError)
	flags.AddFlagSet(cmd.Flags())
	values, keys := map[string]string{}, map[string]string{}
	var repeat error
	err := flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if key, setting, _ := strings.Cut(value, "="); flag.Name == "set" {
			key = strings.TrimSpace(key)
			if earlier, twice := keys[key]; twice && earlier != setting {
				printWarnings(cmd.ErrOrStderr(), []string{fmt.Sprintf("%s is set twice, so %q replaces %q.", key, setting, earlier)})
			}
			keys[key] = setting
		}
		if _, isList := flag.Value.(pflag.SliceValue); isList {
			return nil
		}
		if earlier, twice := values[flag.Name]; twice && earlier != value && repeat == nil {
			repeat = fmt.Errorf("--%s is given twice, as %q and %q, and takes one value; keep one", flag.Name, earlier, value)
		}
		values[flag.Name] = value
		return nil
	})
	for _, key := range []string{"rounds", "seed"} { // which are short for --set
		if setting, set := keys[key]; set && values[key] != "" && values[key] != setting {
			printWarnings(cmd.ErrOrStderr(), []string{fmt.Sprintf("%s is set twice, so --%[1]s %s replaces %q.", key, values[key], setting)})
		}
	}
	return cmp.Or(err, repeat)
}
