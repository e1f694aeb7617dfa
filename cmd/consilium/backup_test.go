package main

import (
	"os"

	"filippo.io/age"
	"github.com/rogpeppe/go-internal/testscript"
)

// agekey FILE VARIABLE [hybrid] writes a secret key as age-keygen does, and sets a variable to the public one.
func scriptAgeKey(ts *testscript.TestScript, _ bool, args []string) {
	classic, err := age.GenerateX25519Identity() //nolint:staticcheck // backups must take such keys
	ts.Check(err)
	secret, public := classic.String(), classic.Recipient().String()
	if len(args) > 2 {
		hybrid, err := age.GenerateHybridIdentity()
		ts.Check(err)
		secret, public = hybrid.String(), hybrid.Recipient().String()
	}
	ts.Setenv(args[1], public)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte("# public key: "+public+"\n"+secret+"\n"), 0o600))
}
