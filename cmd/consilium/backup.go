package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"consilium/node"
	"consilium/node/admin"
)

const (
	passphraseHelp = "the `FILE` that holds the passphrase"
	maxSecretFile  = 64 << 10
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup --out FILE",
		Short: "Copy all of the site but its images to one encrypted file",
		Long: "Copy all of the site but its images to one file, secret keys included. The node may be running.\n" +
			"The file is encrypted with age. On a terminal, and with no other choice, this asks for a passphrase.",
		Example: "  consilium backup --out north.age\n  consilium backup --out north.age --force --passphrase-file /etc/consilium/passphrase",
		Args:    noArguments,
	}
	flags, home, asJSON := cmd.Flags(), homeFlag(cmd), jsonFlag(cmd)
	out := flags.String("out", "", "the `FILE` to write, which only you can read")
	force := flags.Bool("force", false, "replace the file, once the new backup is whole")
	passphraseFile := flags.String("passphrase-file", "", passphraseHelp)
	keys := flags.StringArray("recipient", nil, "encrypt to this public `AGE_KEY`, as age-keygen prints it; may be repeated")
	plaintext := flags.Bool("plaintext", false, "do not encrypt")
	cmd.MarkFlagsMutuallyExclusive("passphrase-file", "recipient", "plaintext")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file := backupFile(*out, *force)
		if *plaintext {
			return download(cmd, node.Place{Dir: *home}, file, *asJSON, "It holds this site's secret keys, unencrypted: keep it safe.\n", admin.Site.Backup)
		}
		if err := need(*out, "no file is named; add --out FILE"); err != nil {
			return err
		}
		if _, err := file.check(); err != nil { // before a passphrase is typed for nothing
			return err
		}
		recipients, err := recipientsOf(cmd, *keys, *passphraseFile)
		if err != nil {
			return err
		}
		const remark = "It cannot be restored without its passphrase or secret key. Keep that apart from it, and not only on this machine.\n"
		return download(cmd, node.Place{Dir: *home}, file, *asJSON, remark, func(site admin.Site, ctx context.Context, w io.Writer) error {
			encrypted, err := age.Encrypt(w, recipients...)
			if err != nil {
				return err
			}
			if err := site.Backup(ctx, encrypted); err != nil {
				return err
			}
			return encrypted.Close()
		})
	}
	return cmd
}

func recipientsOf(cmd *cobra.Command, keys []string, passphraseFile string) (recipients []age.Recipient, err error) {
	for _, key := range keys {
		var recipient age.Recipient
		if strings.HasPrefix(key, "age1pq1") {
			recipient, err = age.ParseHybridRecipient(key)
		} else {
			recipient, err = age.ParseX25519Recipient(key) //nolint:staticcheck // most keys in use are of this kind
		}
		if err != nil { // whose text may repeat a secret key
			return nil, usageError(errors.New("--recipient is no public key of age; give the one that starts with age1, which 'age-keygen -y FILE' prints"))
		}
		recipients = append(recipients, recipient)
	}
	if recipients != nil {
		return recipients, nil
	}
	var passphrase string
	switch {
	case passphraseFile != "":
		passphrase, err = readSecret(passphraseFile)
	case onTerminal():
		passphrase, err = newPassphrase(cmd)
	default:
		err = usageError(errors.New("a backup holds the site's secret keys, and there is no terminal to ask for a passphrase; " +
			"add --passphrase-file FILE or --recipient AGE_KEY, or --plaintext to leave it unencrypted"))
	}
	if err != nil {
		return nil, err
	}
	recipient, err := age.NewScryptRecipient(passphrase)
	return []age.Recipient{recipient}, err
}

// readSecret leaves out what an editor adds: a byte order mark, and the last line's end.
func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%w; check the path", err)
	}
	defer file.Close() //nolint:errcheck // only read
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxSecretFile+1))
	secret := strings.TrimRight(string(text), "\r\n")
	if err == nil && (secret == "" || len(text) > maxSecretFile) {
		err = fmt.Errorf("%s is empty or over %d KiB, so it holds no passphrase or key; check that it is the right file", path, maxSecretFile>>10)
	}
	return secret, err
}

func onTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

func newPassphrase(cmd *cobra.Command) (string, error) {
	passphrase, err := askSecret(cmd, "A passphrase for the backup: ")
	if err != nil {
		return "", err
	}
	again, err := askSecret(cmd, "The same again: ")
	if err == nil && again != passphrase {
		err = errors.New("the two passphrases differ, and nothing was written; try again")
	}
	return passphrase, err
}

// askSecret reads beside the caller, so that Ctrl-C ends the wait and turns the terminal's echo back on.
func askSecret(cmd *cobra.Command, prompt string) (string, error) {
	terminal := int(os.Stdin.Fd())
	state, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	fmt.Fprint(cmd.ErrOrStderr(), prompt)
	defer fmt.Fprintln(cmd.ErrOrStderr())
	typed := make(chan []byte, 1)
	go func() {
		secret, _ := term.ReadPassword(terminal) // after an error there is none
		typed <- secret
	}()
	select {
	case <-cmd.Context().Done():
		return "", errors.Join(cmd.Context().Err(), term.Restore(terminal, state))
	case secret := <-typed:
		if len(secret) == 0 {
			return "", errors.New("no passphrase was typed; try again")
		}
		return string(secret), nil
	}
}

// passphraseIdentity asks for a passphrase only of a backup that was encrypted with one.
type passphraseIdentity func() (string, error)

func (ask passphraseIdentity) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	if !slices.ContainsFunc(stanzas, func(s *age.Stanza) bool { return s.Type == "scrypt" }) {
		return nil, age.ErrIncorrectIdentity
	}
	passphrase, err := ask()
	if err != nil {
		return nil, err
	}
	identity, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, err
	}
	return identity.Unwrap(stanzas)
}

func identitiesOf(cmd *cobra.Command, identityFile, passphraseFile string) ([]age.Identity, error) {
	switch {
	case identityFile != "":
		text, err := readSecret(identityFile)
		if err != nil {
			return nil, err
		}
		identities, err := age.ParseIdentities(strings.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("%s holds no secret key of age; name the file that age-keygen wrote", identityFile)
		}
		return identities, nil
	case passphraseFile != "":
		passphrase, err := readSecret(passphraseFile)
		return []age.Identity{passphraseIdentity(func() (string, error) { return passphrase, nil })}, err
	case onTerminal():
		return []age.Identity{passphraseIdentity(func() (string, error) { return askSecret(cmd, "The backup's passphrase: ") })}, nil
	}
	return nil, nil
}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a home from a backup",
		Long: "Make a home from a backup, once that has passed an audit. The home must have no store.\n" +
			"On a terminal, this asks for the backup's passphrase if it needs one.\n" +
			"Never run the old home and the restored one at once: they are the same member.",
		Args: arguments("FILE"),
	}
	home, asJSON := homeFlag(cmd), jsonFlag(cmd)
	passphraseFile := cmd.Flags().String("passphrase-file", "", passphraseHelp)
	identityFile := cmd.Flags().String("identity", "", "the `FILE` with the secret key of the backup's --recipient")
	cmd.MarkFlagsMutuallyExclusive("passphrase-file", "identity")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		identities, err := identitiesOf(cmd, *identityFile, *passphraseFile)
		if err != nil {
			return err
		}
		if err := node.Restore(cmd.Context(), *home, args[0], identities...); err != nil {
			return err
		}
		status, err := withSite(cmd.Context(), node.Place{Dir: *home}, admin.Site.Status)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), status)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Restored %s at round %d of %d. 'consilium doctor' checks that it finds its images,\n"+
			"and 'consilium run' catches up with the others.\n", plain(status.Name), status.Round, status.Rounds)
		return nil
	}
	return cmd
}
