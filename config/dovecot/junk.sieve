require ["fileinto", "mailbox"];

if header :is "X-Spam-Flag" "YES" {
  # The mailbox name includes the prefix of the inbox namespace, if it has one.
  if mailboxexists "Junk" {
    fileinto "Junk";
  } elsif mailboxexists "INBOX.Junk" {
    fileinto "INBOX.Junk";
  } elsif mailboxexists "INBOX/Junk" {
    fileinto "INBOX/Junk";
  } else {
    fileinto :create "Junk";
  }
  stop;
}
