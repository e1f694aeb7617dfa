package home

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"consilium/model/data"
	"consilium/node/charter"
	"consilium/node/internal/agenda"
	"consilium/node/internal/tomlfile"
)

// The study that a site joined lies in its home. Each later one has a folder below that, for all but the shared files.
const (
	studiesDir = "studies"
	agendaFile = "agenda.cbor"
	partFile   = "study.toml"
	draftFile  = "study.draft.toml"
)

var shared = []string{SiteFile, keysFile, CardFile, CharterFile, ContactsFile, agendaFile, PatientsFile, EndpointFile, tokenFile}

// Path is that of a file of the home, or of its study.
func (h *Home) Path(name string) string {
	if slices.Contains(shared, name) {
		return filepath.Join(h.Dir, name)
	}
	return filepath.Join(h.Dir, h.folder, name)
}

// SettingsFile is where an admin names the study's data.
func (h *Home) SettingsFile() string { return h.Path(cmp.Or(h.dataNamedIn, SiteFile)) }

// A Part is what a site brings to a later study. Its file is the admin's consent.
type Part struct {
	Format             int               `toml:"format" comment:"This site's part in the study. What is left out is as in site.toml."`
	Data               *string           `toml:"data" comment:"If empty, the site only relays and votes."`
	Role               *Role             `toml:"role"`
	PublishSiteResults bool              `toml:"publish_site_results"`
	Images             *data.Arrangement `toml:"images"`
	Trainer            *TrainerSettings  `toml:"trainer"`
}

func (p Part) over(s Settings) Settings {
	if p.Data != nil {
		s.Data, s.Images = *p.Data, data.Arrangement{}
	}
	s.Role, s.Images, s.Trainer = *cmp.Or(p.Role, &s.Role), *cmp.Or(p.Images, &s.Images), cmp.Or(p.Trainer, s.Trainer)
	if s.PublishSiteResults = p.PublishSiteResults; p.Data != nil && *p.Data == "" {
		s.Trainer = nil
	}
	return s
}

func readAgenda(dir string) (a agenda.Agenda, err error) {
	path := filepath.Join(dir, agendaFile)
	encoded, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return a, nil
	}
	if err == nil {
		a, err = agenda.Decode(encoded)
	}
	if err != nil {
		return a, fmt.Errorf("%s: %w", path, err)
	}
	return a, nil
}

// ReadJoined reads a home that has a charter, at the newest study that has begun.
func ReadJoined(dir string) (*Home, error) { return ReadStudy(dir, "") }

// ReadStudy is ReadJoined for the study of a name, which may be empty.
func ReadStudy(dir, name string) (*Home, error) {
	h, a, err := readWithAgenda(dir)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, c := range slices.Backward(h.Begun(a)) {
		if name == "" || charter.SameName(name, c.StudyName()) {
			return h.at(c, partFile)
		}
		names = append(names, c.StudyName())
	}
	return nil, fmt.Errorf("no study named %.80q has begun at this site; choose from %s, or see 'consilium study list'", name, strings.Join(names, ", "))
}

func readWithAgenda(dir string) (h *Home, a agenda.Agenda, err error) {
	if h, err = read(dir); err != nil {
		return nil, a, err
	}
	if h.Joined == nil {
		return nil, a, fmt.Errorf("%s has joined no federation yet; run 'consilium join' with a charter or an invitation", h.Self.Name)
	}
	a, err = readAgenda(dir)
	return h, a, err
}

// Begun lists the charters of the studies that have begun here, in order.
func (h *Home) Begun(a agenda.Agenda) []*charter.Charter {
	charters := []*charter.Charter{h.Joined}
	for _, study := range a.Begun {
		e, _ := a.Entry(study) // as Decode has checked
		charters = append(charters, e.Charter)
	}
	return charters
}

// Proposed finds a study's charter by its name, whether or not it has begun. It is nil if the site has not heard of it.
func Proposed(dir, name string) (*charter.Charter, error) {
	h, a, err := readWithAgenda(dir)
	if err != nil {
		return nil, err
	}
	if charter.SameName(name, h.Joined.StudyName()) {
		return h.Joined, nil
	}
	e, _ := a.Named(name)
	return e.Charter, nil
}

// of is the home's files at a study, with no regard to the site's part in that.
func (h *Home) of(c *charter.Charter) *Home {
	at := *h
	if at.Founding, at.folder = c, ""; c.Hash() != h.Joined.Hash() {
		at.folder = path.Join(studiesDir, fmt.Sprintf("%s-%.6x", c.StudyName(), c.Hash()))
	}
	return &at
}

// at is the home at a study, with the part that a file of the study gives the site. With no such file, the site brings no data.
func (h *Home) at(c *charter.Charter, file string) (*Home, error) {
	at := h.of(c)
	if at.Settings, at.dataNamedIn = h.own, ""; at.folder == "" {
		return at, nil
	}
	var part Part
	if err := tomlfile.Read(at.Path(file), "study file", homeFormat, &part); errors.Is(err, fs.ErrNotExist) && file == partFile {
		part.Data = new("")
	} else if err != nil {
		return nil, err
	}
	if at.Settings = part.over(h.own); part.Data != nil {
		at.dataNamedIn = partFile
	}
	if err := at.Settings.Check(); err != nil {
		return nil, fmt.Errorf("%s: %w", at.Path(file), err)
	}
	return at, nil
}

// Again reads the settings as they are now, for a study.
func (h *Home) Again(c *charter.Charter) (*Home, error) { return h.again(c, partFile) }

// Reloaded is Again for a study that is under way, in which the site keeps its role.
func (h *Home) Reloaded() (*Home, error) {
	now, err := h.Again(h.Founding)
	if err == nil && (now.Settings.Role != h.Settings.Role || now.Settings.PublishSiteResults != h.Settings.PublishSiteResults) {
		err = errors.New("a new role, or a new word on publishing, needs a new start; stop the node, and run it again")
	}
	return now, err
}

func (h *Home) again(c *charter.Charter, file string) (*Home, error) {
	now, err := readSite(h.Dir)
	if err != nil {
		return nil, err
	}
	now.Joined = h.Joined
	return now.at(c, file)
}

// Draft notes what the site would bring to a study, and keeps those of the files that are its weights.
// It is a file so that no path and no command need pass through the admin API. Site.Accept makes it count.
func (h *Home) Draft(c *charter.Charter, part Part, files ...string) error {
	at := h.of(c)
	if part.Format = homeFormat; at.folder == "" {
		return fmt.Errorf("this site accepted %s by joining; its data is named in %s", c.StudyName(), h.Path(SiteFile))
	}
	if err := cmp.Or(part.over(h.own).Check(), os.MkdirAll(at.Path(""), 0o700), at.takeWeights(files)); err != nil {
		return err
	}
	return tomlfile.Replace(at.Path(draftFile), part)
}

// DropDraft also removes the study's folder, if the site has not accepted it.
func (h *Home) DropDraft(c *charter.Charter) {
	at := h.of(c)
	_ = os.Remove(at.Path(draftFile)) // it is gone already if the study was accepted
	if _, err := os.Lstat(at.Path(StoreDir)); errors.Is(err, fs.ErrNotExist) && at.folder != "" {
		_ = os.RemoveAll(at.Path(CacheDir))
		_ = os.Remove(at.Path(ClassesFile))
		_ = os.Remove(at.Path("")) // which fails if it holds more
	}
}
