package testnet

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"consilium/node"
	"consilium/node/admin"
)

const (
	// A terminal's Ctrl-C reaches the sites too, and a second signal would cut their stop short.
	ownStopGrace = time.Second
	killAfter    = 15 * time.Second
)

// Up runs each joined home under dir as a process of program, until all are done
// or ctx ends, and returns where they then stand. log hears their lines, one at a time.
//
// A site that is killed leaves the others running, as it would in earnest. One
// that fails by itself stops them all.
func Up(ctx context.Context, dir, program string, log func(site, line string)) ([]admin.Status, error) {
	homes, err := homesIn(dir)
	if err != nil {
		return nil, err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	var group sync.WaitGroup
	var logging sync.Mutex
	failures := make([]error, len(homes))
	for i, home := range homes {
		say := func(line string) {
			logging.Lock()
			defer logging.Unlock()
			log(filepath.Base(home), line)
		}
		group.Go(func() {
			err := runSite(running, program, home, say)
			if exit, ok := errors.AsType[*exec.ExitError](err); ok && !exit.Exited() && running.Err() == nil {
				say(fmt.Sprintf("Ended by %v. The others go on, and 'consilium run' brings it back.", exit))
			} else if err != nil && running.Err() == nil {
				failures[i] = fmt.Errorf("%s failed (%w), so all were stopped; its lines above say what to do", filepath.Base(home), err)
				stop()
			}
		})
	}
	group.Wait()
	if err := errors.Join(failures...); err != nil {
		return nil, err
	}
	return statuses(context.WithoutCancel(ctx), homes)
}

func homesIn(dir string) (homes []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		home := filepath.Join(dir, entry.Name())
		if _, err := os.Stat(filepath.Join(home, charterFile)); err == nil && !strings.HasPrefix(entry.Name(), ".") {
			homes = append(homes, home)
		}
	}
	if homes == nil {
		return nil, errors.Join(err, fmt.Errorf("%s holds no site's home; make some with 'consilium testnet init'", dir))
	}
	return homes, err
}

func runSite(ctx context.Context, program, home string, say func(line string)) error {
	cmd := exec.CommandContext(ctx, program, "run", "--until-done", "--home="+home)
	cmd.WaitDelay = killAfter
	cmd.Cancel = func() error {
		time.AfterFunc(ownStopGrace, func() { _ = cmd.Process.Signal(syscall.SIGTERM) }) // it may have ended; Windows waits for the kill
		return nil
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	say(fmt.Sprintf("Started as process %d.", cmd.Process.Pid))
	for lines := bufio.NewReader(stderr); ; {
		line, err := lines.ReadString('\n')
		if line != "" {
			say(strings.TrimSuffix(line, "\n"))
		}
		if err != nil {
			return cmd.Wait()
		}
	}
}

func statuses(ctx context.Context, homes []string) (all []admin.Status, err error) {
	for _, home := range homes {
		site, err := node.Connect(ctx, node.Place{Dir: home})
		if err != nil {
			return nil, err
		}
		status, err := site.Status(ctx)
		if err := errors.Join(err, site.Close()); err != nil {
			return nil, err
		}
		all = append(all, status)
	}
	return all, nil
}
