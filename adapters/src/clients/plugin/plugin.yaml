name: ekiden
description: Compacts once after each complete ekiden checkpoint, and brings the brief back after every compaction.
