package main

import (
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"consilium/testnet"
)

func testnetCommand() *cobra.Command {
	return parent("testnet", "Practise with a federation of separate processes on this machine", testnetInitCommand(), testnetUpCommand())
}

const noDir = "no folder is named; add --dir DIR"

func testnetInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init --dir DIR",
		Short: "Make the homes of a federation on 127.0.0.1",
		Long: "Make DIR/site-1 to DIR/site-N, each a home that listens on 127.0.0.1, has its share of the images\n" +
			"under data and has joined DIR/charter.toml. Nothing is overwritten.",
		Example: "  consilium testnet init --dir net --sites 4 --rounds 10",
		Args:    noArguments,
	}
	dir := cmd.Flags().String("dir", "", "the folder, `DIR`, to make the homes in")
	basePort := cmd.Flags().Int("base-port", 4710, "the TCP `PORT` of site-1; each later site takes the next")
	var o testnet.Options
	readPartition, asJSON := partitionFlags(cmd, &o, 4), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := need(*dir, noDir); err != nil {
			return err
		}
		if err := readPartition(); err != nil {
			return err
		}
		if highest := 1<<16 - o.Sites; *basePort < 1 || *basePort > highest {
			return usageError(fmt.Errorf("%d sites cannot start at port %d; give a --base-port from 1 to %d", o.Sites, *basePort, highest))
		}
		o.Watcher.Ready = newProgress(cmd.ErrOrStderr()).ready
		c, err := testnet.Init(cmd.Context(), *dir, *basePort, o)
		if err != nil {
			return err
		}
		return printCharter(cmd, c, *asJSON, fmt.Sprintf("The homes are in %s. 'consilium testnet up' runs them all.", plain(*dir)))
	}
	return cmd
}

func testnetUpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up --dir DIR",
		Short: "Run every site in DIR as its own process, until done or Ctrl-C",
		Args:  noArguments,
	}
	dir, asJSON := cmd.Flags().String("dir", "", "the folder, `DIR`, that 'testnet init' made"), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := need(*dir, noDir); err != nil {
			return err
		}
		program, err := os.Executable()
		if err != nil {
			return err
		}
		sites, err := testnet.Up(cmd.Context(), *dir, program, func(site, line string) {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s | %s\n", plain(site), plain(line))
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string]any{"sites": sites})
		}
		rows := [][]string{{"site", "phase", "round", "state"}}
		for _, s := range sites {
			rows = append(rows, []string{s.Name, s.Phase, strconv.Itoa(s.Round), fmt.Sprintf("%.32s", s.StateHash)})
		}
		printTable(cmd.OutOrStdout(), rows)
		return nil
	}
	return cmd
}
