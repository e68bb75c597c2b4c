# Marpa's side of benchmark_parsers.py: recognise each sentence and pick one tree, unweighted.
# The thin interface is libmarpa itself, without the cost of Marpa's Perl layer.
use strict;
use warnings;
use JSON::PP;
use Marpa::R2;
use Time::HiRes 'time';

my $job = decode_json(do { local $/; <STDIN> });
my $grammar = Marpa::R2::Thin::G->new({ if => 1 });
$grammar->force_valued();
my %ids;
sub id { return $ids{ $_[0] } //= $grammar->symbol_new() }
$grammar->rule_new(id($_->[1]), [ map { id($_) } @{ $_->[2] } ]) for @{ $job->{rules} };
$grammar->start_symbol_set(id($job->{start}));
$grammar->precompute();
$grammar->throw_set(0);

my ($begin, $parsed) = (time, 0);
SENTENCE: for my $sentence (@{ $job->{sentences} }) {
    my $recogniser = Marpa::R2::Thin::R->new($grammar);
    $recogniser->ruby_slippers_set(1);
    $recogniser->start_input();
    for my $word (@$sentence) {
        next SENTENCE if !defined $ids{$word} || $recogniser->alternative($ids{$word}, 1, 1);
        $recogniser->earleme_complete();
    }
    my $forest = Marpa::R2::Thin::B->new($recogniser, $recogniser->latest_earley_set()) or next;
    $parsed++ if defined Marpa::R2::Thin::T->new(Marpa::R2::Thin::O->new($forest))->next();
}
print time - $begin, " $parsed\n";
