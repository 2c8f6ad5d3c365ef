package datasets

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/tmbench/tmbench/datasets/internal/hub"
)

// ModelFolder returns the folder that holds a model's files. A folder that exists
// is returned as it is. A hub id, owner/name or owner/name@revision, is downloaded
// into the cache that the hub's own clients use: its configuration and tokenizer,
// and its weights if asked for. progress, if not nil, gets lines for a person.
func ModelFolder(ctx context.Context, folderOrHubID string, weights bool, progress io.Writer) (dir string, err error) {
	info, err := os.Stat(folderOrHubID)
	switch {
	case err == nil && info.IsDir():
		return folderOrHubID, nil
	case err == nil:
		return "", fmt.Errorf("%s is a file; name the folder that holds config.json and tokenizer.json", folderOrHubID)
	case !hub.IsID(folderOrHubID):
		return "", fmt.Errorf("%q is neither a folder nor a hub id such as HuggingFaceTB/SmolLM2-135M-Instruct", folderOrHubID)
	}
	if dir, err = hub.Snapshot(ctx, folderOrHubID, weights, progress); err != nil {
		return "", fmt.Errorf("%s is not a folder, and as a hub id: %w", folderOrHubID, err)
	}
	return dir, nil
}
